"""From text, word counts or a codes file to a finished tokenizer."""

from collections import Counter
from dataclasses import asdict, replace

from ..config.effects import refuse_for_a_reused_segmenter
from ..config.methods import METHODS
from ..config.plan import Plan
from ..progress import log
from ..segmentation.scheme import WORD_SEGMENTERS, Scheme
from ..segmentation.segmenters import Segmenter
from ..segmentation.splitter import Splitter
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..segmentation.vocabulary import Vocabulary
from ..segmentation.words import UNSPACED_RUN
from .extension import extended, with_slots
from .lexicon import learn_lexicon
from .material import Material, sample_sentences
from .segmenter_training import fit_sentence_segmenter, fit_word_segmenter
from .vocabularies import import_codes, learn_vocabulary
from .word_marks import learn_word_marks

_UNSPACED_SHARE = 0.002  # Below this, a few quoted names should not make a model depend on ICU.
_LONGEST_SENTENCE = 1000  # characters
_BOTH_SIDES = ("source", "target")


def build_tokenizer(plan: Plan, material: Material, start: BpeattTokenizer | None = None) -> BpeattTokenizer:
    """A tokenizer with the plan's scheme. One from `start` keeps its pieces, and gains more only for fine-tuning."""
    if start is None and not plan.scheme.pretokenized and "word_marks" not in plan.given:
        marks = "".join(sorted({mark for sample in material.samples() for mark in learn_word_marks(sample)}))
        plan = replace(plan, scheme=replace(plan.scheme, word_marks=marks))
        if marks:
            log.info("Treating %s as letters, since the text has them inside words", " ".join(marks))
    scheme, keywords, known = plan.scheme, {}, {}
    if start is not None and not plan.inputs.init_from:
        vocabulary, counts = start.vocabulary, Counter[str]()
    else:
        counts = material.counts(_BOTH_SIDES, scheme, extra=False)
        vocabulary = _new_vocabulary(plan, counts) if start is None else extended(start.vocabulary, counts)
    is_reused = start is not None and vocabulary is start.vocabulary
    if scheme.copy_slots:
        vocabulary = with_slots(vocabulary)
    if scheme.has_hints and (plan.inputs.init_from or not vocabulary.lexicon):
        vocabulary = replace(vocabulary, lexicon=learn_lexicon(material, scheme, vocabulary.lexicon))

    if start is not None:
        # Users' added tokens are numbered after the pieces.
        growth, keywords = len(vocabulary) - start.vocab_size, start.keywords()
        added = start.added_tokens_decoder.items()
        keywords["added_tokens_decoder"] = {at + growth * (at >= start.vocab_size): token for at, token in added}
        known = {} if growth else start.splitter.segmenters  # A segmenter scores the pieces that it was trained with.
    if not is_reused and "dictionary_breaks" not in plan.given and _lacks_spaces(counts, scheme):
        scheme = replace(scheme, dictionary_breaks=True)
    if vocabulary.marks_word_ends and not scheme.pretokenized:
        raise ValueError("imported codes split words at spaces only, so pretokenized cannot be turned off")
    _check_vocabulary_suits(scheme, vocabulary)

    if start is not None and known.keys() >= set(scheme.learned_segmenters()) != set():
        refuse_for_a_reused_segmenter(plan)
    plain = Splitter(vocabulary, replace(scheme, **METHODS["bpe"]), {})
    new = {
        name: fit_segmenter(name, plain, plan, material) for name in scheme.learned_segmenters() if name not in known
    }
    keywords |= asdict(scheme) | {"method": plan.recipe.method}
    return BpeattTokenizer(vocabulary, known | new, **keywords)


def _new_vocabulary(plan: Plan, counts: Counter[str]) -> Vocabulary:
    if plan.inputs.codes is not None:
        return import_codes(plan.inputs.codes, plan.inputs.encoding, counts)
    if not counts:
        raise ValueError("there is nothing to learn from; pass --data, --text, --word-counts or --codes")
    unigram = plan.scheme.source_segmenter == plan.scheme.target_segmenter == "spm"
    vocabulary = learn_vocabulary(counts, plan.vocabulary, unigram)
    log.info("Learned %s pieces from %s distinct words", f"{len(vocabulary.pieces):,}", f"{len(counts):,}")
    return vocabulary


def _lacks_spaces(counts: Counter[str], scheme: Scheme) -> bool:
    unspaced = sum(count for word, count in counts.items() if UNSPACED_RUN.search(word))
    return not scheme.pretokenized and unspaced > _UNSPACED_SHARE * counts.total()


def _check_vocabulary_suits(scheme: Scheme, vocabulary: Vocabulary) -> None:
    draws_from_bpe = scheme.num_candidates and scheme.candidate.endswith("dropout")
    if vocabulary.is_unigram and (draws_from_bpe or "bpe" in (scheme.source_segmenter, scheme.target_segmenter)):
        raise ValueError("an spm vocabulary has no merges, so BPE cannot segment with it or draw candidates from it")


def fit_segmenter(method: str, splitter: Splitter, plan: Plan, material: Material) -> Segmenter:
    """Train a segmenter on the sides that it will serve, and on any extra material."""
    scheme = plan.scheme
    serves_source = method == scheme.source_segmenter or (scheme.num_candidates > 0 and method == scheme.candidate)
    sides = ["source"] * serves_source + ["target"] * (method == scheme.target_segmenter)
    log.info("Training the %s segmenter", method)
    if method in WORD_SEGMENTERS:
        if counts := material.counts(sides, scheme, extra=True):
            return fit_word_segmenter(method, splitter, counts, plan)
        raise ValueError(f"{method} needs words to learn from; pass --data, --text or --word-counts")

    if method == "dpe" and material.pairs is None:
        raise ValueError("dpe learns from sentence pairs, so it needs --data; ssdpe and wdpe learn from --text")
    texts, sources = [], []
    if material.pairs is not None:
        sample = sample_sentences(material.pairs)
        texts, sources = [text for side in sides for text in sample[side]], sample["source"]
    if material.text is not None and method != "dpe":
        texts += sample_sentences(material.text)["target"]
    usable = [index for index, text in enumerate(texts) if text.strip()]
    if not usable:
        raise ValueError(f"{method} learns from sentences, so it needs --data or --text; wdpe learns from word counts")
    return fit_sentence_segmenter(
        method,
        splitter,
        [texts[index][:_LONGEST_SENTENCE] for index in usable],
        [sources[index][:_LONGEST_SENTENCE] for index in usable] if method == "dpe" else [],
        plan,
    )
