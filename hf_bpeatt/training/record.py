"""What `run.json` says of a run: what decided it, how it went, and its scores."""

import re
from collections.abc import Sequence
from typing import Any

from datasets import DatasetDict

from ..data.cache import digest
from ..data.corpus import held_out_tests
from ..data.splits import TRAIN, VALIDATION
from ..evaluation.scores import Scorer
from ..progress import progress_bar
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..translation.translator import Translator
from .examples import tokenizer_digest
from .inputs import Inputs
from .output_folder import OutputFolder
from .publishing import write_model_card
from .settings import UNLIMITED_EPOCHS, Recipe, Settings
from .trainer import BpeattTrainer

# Settings that do not change the result. They may differ when a run resumes, and are not recorded.
_INCIDENTAL = re.compile(
    r"(hub|push|logging|log|dataloader|ddp|save|trackio|resume)_.*|report_to|run_name|project|disable_tqdm"
)


def recorded_settings(settings: Settings) -> dict[str, Any]:
    return {
        name: value if isinstance(value, int | float | None) else str(value)
        for name, value in settings.values.items()
        if not _INCIDENTAL.fullmatch(name) and (name, value) != ("num_train_epochs", UNLIMITED_EPOCHS)
    }


def identity_of(
    inputs: Inputs, settings: Settings, corpus: DatasetDict, start: BpeattTokenizer | None
) -> dict[str, Any]:
    """All that decides the weights. Files count by their contents, so a run can resume after they have moved."""
    return {
        "languages": f"{inputs.src}-{inputs.tgt}",
        **recorded_settings(settings),
        **{f"{name}_data_digest": digest(corpus[name]) for name in (TRAIN, VALIDATION)},
        **inputs.digests(),
        "starting_tokenizer_digest": start and tokenizer_digest(start),
    }


def progress_of(stages: Sequence[BpeattTrainer]) -> dict[str, Any]:
    """Steps, epochs and logs, counted on from one stage of training to the next."""
    history, steps, epochs = [], 0, 0.0
    for stage in stages:
        passes = len(stage.train_dataset) / len(stages[0].train_dataset)  # over the corpus, in one of its epochs
        for entry in stage.state.log_history:
            history.append(entry | {"step": steps + entry["step"], "epoch": epochs + passes * entry["epoch"]})
        steps, epochs = steps + stage.state.global_step, epochs + passes * stage.state.epoch
    return {"steps": steps, "epochs": epochs, "history": history}


def digests_of_tests(corpus: DatasetDict) -> dict[str, str]:
    return {name: digest(corpus[name]) for name in held_out_tests(corpus)}


def score_new_tests(record: dict[str, Any], folder: OutputFolder, corpus: DatasetDict, settings: Settings) -> None:
    """Bring a finished run's record up to date with any test set that is new or has changed."""
    new = {name: found for name, found in digests_of_tests(corpus).items() if record["test_digests"].get(name) != found}
    if not new:
        return
    translator = Translator.load(folder.path, device="cpu" if settings.values.get("use_cpu") else None)
    config, scheme, tokenize = translator.config, translator.tokenizer.scheme, settings.group(Recipe).bleu_tokenizer
    for name in new:
        pairs = corpus[name][:]
        with progress_bar(f"Translating {name}", total=len(pairs["source"]), unit=" lines") as bar:
            lines = translator.translate(pairs["source"], bar.update)
        record["scores"][name] = Scorer.for_model([pairs["target"]], config.target_language, scheme, tokenize)(lines)
        folder.save_translations(name, lines)
    record["test_digests"] |= new
    write_model_card(folder.path, config, scheme, record)
    folder.finish(record)
