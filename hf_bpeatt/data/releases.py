"""The official releases of IWSLT, WMT and ALT, as they are unpacked."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ..files import read_lines
from ..progress import log
from .cache import file_digest
from .folders import group_files
from .headers import names_pair
from .lines import Pair, Reading
from .splits import TEST, TRAIN, VALIDATION, Split

ALT_CODES = {"bn": "bg", "km": "khm"}
_IWSLT_VALIDATION_PERIOD = 23  # as in fairseq's preparation


def iwslt_splits(folder: Path, reading: Reading) -> dict[str, Split]:
    """`train.tags.*` gives training and validation; all the XML sets together are the test set."""
    files = sorted(folder.rglob("train.tags.*")) + sorted(folder.rglob("IWSLT*.xml"))
    source, target = (language.lower() for language in reading.languages)
    complete = {stem: paths for stem, paths in group_files(files, reading.languages).items() if len(paths) == 2}
    for direction in (f"{source}-{target}", f"{target}-{source}"):
        if training := complete.get(f"train.tags.{direction}"):
            talks = Split.of_files(training, reading)
            tests = [
                Split.of_files(paths, reading)
                for stem, paths in complete.items()
                if stem.endswith(f".{direction}") and paths != training
            ]
            splits = {
                TRAIN: talks.every(_IWSLT_VALIDATION_PERIOD, inverted=True),
                VALIDATION: talks.every(_IWSLT_VALIDATION_PERIOD),
            }
            return splits | ({TEST: Split.joined(tests)} if tests else {})
    raise ValueError(
        f"{folder} has no train.tags.{source}-{target}.{source} and .{target}; unpack that pair's archive there"
    )


def wmt_splits(folder: Path, reading: Reading, validation: str, tests: Sequence[str]) -> dict[str, Split]:
    """The named news sets are for validation and testing; all other parallel files below `folder` are training data."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    candidates = group_files(
        [path for path in files if not re.search("test|dev|syscomb", path.name)], reading.languages
    )
    training = {
        stem: paths
        for stem, paths in candidates.items()
        if all(path.exists() for path in paths) and (len(paths) == 2 or _is_for_pair(paths[0], reading.languages))
    }
    if not training:
        raise ValueError(f"{folder} has no training files, such as europarl.{' and europarl.'.join(reading.languages)}")
    log.info("Training on %s", ", ".join(training))
    return {
        TRAIN: Split.joined([Split.of_files(paths, reading) for paths in training.values()]),
        VALIDATION: _news_set(validation, files, folder, reading),
        **{name: _news_set(name, files, folder, reading) for name in tests},
    }


def _is_for_pair(table: Path, languages: Pair) -> bool:
    return table.name.startswith(TRAIN) or names_pair(table, languages) or names_pair(table, languages[::-1])


def _news_set(name: str, files: list[Path], folder: Path, reading: Reading) -> Split:
    source, target = reading.languages
    by_name = {path.name: path for path in files}
    # From 2017 on each direction has its own sentences, so the reverse direction is no substitute.
    directions = [f"-{source}{target}", "", *([f"-{target}{source}"] if name[-4:] < "2017" else [])]
    layouts = [(f"{name}{pair}-src.{source}.sgm", f"{name}{pair}-ref.{target}.sgm") for pair in directions]
    layouts += [(f"{name}-src.{source}.sgm", f"{name}-src.{target}.sgm"), (f"{name}.{source}", f"{name}.{target}")]
    for names in layouts:
        if all(file in by_name for file in names):
            return Split.of_files([by_name[file] for file in names], reading)
    raise ValueError(f"{folder} lacks {' and '.join(layouts[0])}; unpack WMT's dev and test archives there")


def alt_splits(folder: Path, reading: Reading) -> dict[str, Split]:
    """`data_<language>.txt` holds numbered sentences, and `URL-<split>.txt` lists each split's articles."""

    def find(name: str) -> Path:
        if path := next(folder.rglob(name), None):
            return path
        raise ValueError(f"{folder} has no {name}; ALT needs both languages' data files and the three URL lists")

    texts = [find(f"data_{ALT_CODES.get(language, language)}.txt") for language in reading.languages]

    def pairs(urls: Path) -> Iterator[Pair]:
        articles = {line.split()[0].removeprefix("URL.") for line in read_lines(urls, reading.encoding) if line.strip()}
        sources, targets = (_alt_sentences(path, reading.encoding) for path in texts)
        # A sentence that one language lacks stays, empty: dev and test lines are never dropped.
        for key in sources | targets:
            if key[0] in articles:
                yield sources.get(key, ""), targets.get(key, "")

    lists = {TRAIN: find("URL-train.txt"), VALIDATION: find("URL-dev.txt"), TEST: find("URL-test.txt")}
    return {
        split: Split(str(urls), partial(file_digest, [*texts, urls]), partial(pairs, urls))
        for split, urls in lists.items()
    }


def _alt_sentences(path: Path, encoding: str) -> dict[tuple[str, str], str]:
    """Sentences by (article, number). Parts of one sentence, such as `SNT.1.2-1`, are joined; repeats are not."""
    parts: dict[tuple[str, str], dict[str, str]] = {}
    for number, line in enumerate(read_lines(path, encoding), start=1):
        if match := re.fullmatch(r"\s*SNT\.(\d+)\.(\d+)(-\d+)?\s*(.*)", line, re.DOTALL):
            sentence = parts.setdefault((match[1], match[2]), {})
            sentence[match[3] or ""] = sentence.get(match[3] or "") or match[4].strip()
        elif line.strip():
            raise ValueError(f"{path}, line {number}: expected SNT.<article>.<number>, a tab and the sentence")
    return {key: " ".join(sentence.values()) for key, sentence in parts.items()}
