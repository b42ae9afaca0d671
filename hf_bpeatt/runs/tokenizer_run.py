"""A run that ends at the tokenizer: `bpeatt learn` and `learn_tokenizer`."""

from collections.abc import Sequence
from pathlib import Path

from datasets import Dataset

from ..config.effects import Rule, idle_settings, refuse, rules_for_a_tokenizer
from ..config.inputs import Inputs
from ..config.plan import Settings
from ..config.settings import names_in
from ..data.cleaning import Cleaning
from ..data.splits import TRAIN
from ..families.registry import FAMILIES, family_for
from ..learning.material import Material
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..storage import locked
from .output_folder import OutputFolder
from .planning import Draft, read_corpus


def learn_tokenizer(
    pairs: Dataset | None = None,
    *,
    text: Sequence[str | Path] = (),
    word_counts: str | Path | None = None,
    codes: str | Path | None = None,
    encoding: str = "utf-8",
    **settings: object,
) -> BpeattTokenizer:
    """Learn the vocabulary and the segmenters that a method needs.

    Args:
        pairs: Raw text in the columns `source` and `target`, as from `load_corpus`.
        text: Monolingual files. Beside `pairs` they are extra material for a segmenter; alone they give the
            vocabulary too.
        word_counts: Likewise, a file with a word and its count on each line.
        codes: The merges of subword-nmt or fastBPE, in place of learning any.
        encoding: Of those files.
        **settings: `method`, and those of the vocabulary, the segmentation and the segmenter that
            `bpeatt learn --help` explains. One that could have no effect is refused.

    Returns:
        The tokenizer, which `save_pretrained` saves.

    Example:
        ```python
        tokenizer = hf_bpeatt.learn_tokenizer(corpus["train"], method="bpeatt", vocab_size=8000)
        ```
    """
    draft = _checked_draft(Inputs(text=text, word_counts=word_counts, codes=codes, encoding=encoding), settings, pairs)
    return _learn(draft, pairs)


def learn_and_save(inputs: Inputs, options: Settings, output_dir: str | Path, overwrite: bool) -> None:
    has_pairs, folder = inputs.data or inputs.train_files, OutputFolder(output_dir)
    draft = _checked_draft(inputs, options, has_pairs)
    with locked(folder.path):
        folder.adopt_released_run()
        folder.protect(overwrite)
        tokenizer = _learn(draft, read_corpus(draft.plan)[0][TRAIN] if has_pairs else None)
        with folder.replacing_model() as scratch:
            tokenizer.save_pretrained(scratch)


def _checked_draft(inputs: Inputs, options: Settings, has_pairs: object) -> Draft:
    draft = Draft.of(inputs, options)
    if family_for(method := draft.plan.recipe.method) is not FAMILIES[0]:
        raise ValueError(f"{method} is a model, not a tokenizer; try --method bpe or --method spm")
    cleaning = Rule(not (inputs.data or inputs.train_files), names_in(Cleaning), "only the pairs of --data are cleaned")
    refuse(idle_settings(draft.plan, [cleaning, *rules_for_a_tokenizer(draft.plan, bool(has_pairs))]))
    return draft


def _learn(draft: Draft, pairs: Dataset | None) -> BpeattTokenizer:
    return draft.family.builder().tokenizer(
        draft.sized_for(pairs), Material(pairs, draft.plan.inputs), draft.start_tokenizer
    )
