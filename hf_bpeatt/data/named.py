"""The papers' corpora by name, and any dataset of the Hugging Face Hub."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import datasets

from ..languages import base_code
from .folders import find_splits, split_of
from .lines import Reading
from .releases import ALT_CODES, alt_splits, iwslt_splits, wmt_splits
from .splits import TEST, TRAIN, VALIDATION, Split


@dataclass(frozen=True)
class HubCopy:
    dataset: str
    languages: tuple[str, ...] = ()
    config: str | None = None
    revision: str | None = None
    codes: Mapping[str, str] = field(default_factory=dict)  # Where the corpus's own codes are unusual.


@dataclass(frozen=True)
class NamedCorpus:
    read_release: Callable[[Path, Reading], dict[str, Split]]
    website: str
    hub: HubCopy | None = None


_ALT_LANGUAGES = ("bn", "en", "fil", "id", "ja", "km", "lo", "ms", "my", "th", "vi", "zh")

CORPORA = {
    "alt": NamedCorpus(
        alt_splits,
        "https://www2.nict.go.jp/astrec-att/member/mutiyama/ALT/",
        HubCopy("mutiyama/alt", _ALT_LANGUAGES, "alt-parallel", codes=ALT_CODES),
    ),
    "iwslt14": NamedCorpus(
        iwslt_splits,
        "https://wit3.fbk.eu/2014-01",
        HubCopy("bbaaaa/iwslt14-de-en-preprocess", ("de", "en"), revision="refs/convert/parquet"),
    ),
    "multi30k": NamedCorpus(
        find_splits, "https://github.com/multi30k/dataset", HubCopy("bentrevett/multi30k", ("de", "en"))
    ),
    "wmt09": NamedCorpus(
        partial(wmt_splits, validation="news-test2008", tests=["newstest2009"]), "https://www.statmt.org/wmt09/"
    ),
    "wmt14": NamedCorpus(
        partial(wmt_splits, validation="newstest2013", tests=["newstest2014"]),
        "https://www.statmt.org/wmt14/",
        HubCopy("wmt/wmt14", ("de", "en"), "de-en"),
    ),
    "wmt20": NamedCorpus(
        partial(wmt_splits, validation="newstest2017", tests=["newstest2018", "newstest2019", "newstest2020"]),
        "https://www.statmt.org/wmt20/",
    ),
}


def named_splits(name: str, folder: str, reading: Reading) -> dict[str, Split]:
    """A corpus of `CORPORA`: its official release if `folder` is given, else the same data on the Hub."""
    corpus = CORPORA[name]
    if folder:
        if not Path(folder).expanduser().is_dir():
            raise ValueError(f"{folder} is not a folder; unpack the release from {corpus.website} there")
        return corpus.read_release(Path(folder).expanduser(), reading)
    codes = tuple(map(base_code, reading.languages))
    if corpus.hub is None or not set(codes) <= set(corpus.hub.languages):
        offered = f" (it has {', '.join(corpus.hub.languages)})" if corpus.hub else ""
        raise ValueError(
            f"the Hub has no exact copy of {name} {'-'.join(reading.languages)}{offered}; "
            f"download it from {corpus.website} and pass --data {name}:FOLDER"
        )
    return hub_splits(corpus.hub, replace(reading, languages=(codes[0], codes[1])))


def hub_splits(copy: HubCopy, reading: Reading) -> dict[str, Split]:
    source, target = (copy.codes.get(language, language) for language in reading.languages)
    try:
        config = copy.config or _config_for(copy, source, target)
        loaded = datasets.load_dataset(copy.dataset, config, revision=copy.revision)
    except (OSError, RuntimeError) as error:
        raise ValueError(f"{copy.dataset} is neither a path nor a dataset that the Hub would serve: {error}") from None
    return dataset_splits(loaded, replace(reading, languages=(source, target)), copy.dataset)


def dataset_splits(loaded: Mapping[str, datasets.Dataset], reading: Reading, origin: str) -> dict[str, Split]:
    """Splits of any other name than the usual ones for training and validation are test sets."""
    splits: dict[str, Split] = {}
    for name, dataset in loaded.items():
        if not isinstance(dataset, datasets.Dataset):
            raise ValueError(
                f"the data must be a path or a Dataset, not {type(dataset).__name__}; "
                "see Dataset.from_pandas, from_dict and from_generator"
            )
        role = split_of(name.lower())
        key = name if role in (None, TEST) or role in splits else role
        splits[key] = Split.of_dataset(
            dataset, replace(reading, may_lack_targets=key not in (TRAIN, VALIDATION)), f"{origin} ({name})"
        )
    return splits


def _config_for(copy: HubCopy, source: str, target: str) -> str:
    configs = datasets.get_dataset_config_names(copy.dataset, revision=copy.revision)
    for pair in (f"{source}-{target}", f"{target}-{source}"):
        if matching := [config for config in configs if f"-{config}".replace("_", "-").endswith(f"-{pair}")]:
            configs = matching
            break
    if len(configs) > 1:
        raise ValueError(
            f"{copy.dataset} has the configurations {', '.join(configs[:12])}; pass --data {copy.dataset}:NAME"
        )
    return configs[0]
