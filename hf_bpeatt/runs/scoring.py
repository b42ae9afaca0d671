"""The stage that scores a saved model on the dev and test sets, and writes its translations and its card."""

from ..data.cache import digest
from ..data.corpus import has_references, held_out_tests
from ..data.splits import VALIDATION
from ..families.engines import open_engine
from ..families.loading import load_any_tokenizer, load_model
from ..families.registry import family_of
from ..progress import log
from ..publishing.card import model_card
from ..publishing.contents import CARD
from ..publishing.record import Record
from ..training.validation import Validator
from .output_folder import OutputFolder, translations_file
from .planning import Job


def scored_splits(job: Job) -> list[str]:
    return [VALIDATION, *held_out_tests(job.corpus)]


def open_saved(job: Job, folder: OutputFolder, device: str | None) -> Validator:
    model, plan = load_model(folder.path, device), job.plan
    tokenizer = family_of(model.config).paired(model.config, load_any_tokenizer(folder.path))
    engine = open_engine(model, tokenizer)
    return Validator(model, tokenizer, plan.training["batch_tokens"], plan.decoding.bleu_tokenizer, engine=engine)


def score(job: Job, folder: OutputFolder, record: Record) -> None:
    """Bring `record` and the folder up to date with every split that is new or has changed."""
    digests = {name: digest(job.corpus[name]) for name in scored_splits(job)}
    wanted = [
        name
        for name in digests
        if record["test_digests"].get(name) != digests[name] or not (folder.path / translations_file(name)).exists()
    ]
    folder.ledger.check(map(translations_file, wanted))
    validator = open_saved(job, folder, "cpu" if job.plan.training["use_cpu"] or not wanted else None)
    for name in wanted:
        if has_references(pairs := job.corpus[name]):
            examples = job.builder.examples(pairs, validator.tokenizer, seed=0)
            translations, record["scores"][name] = validator.measure(examples)
        else:
            translations = validator.translate(pairs["source"][:])
            record["scores"].pop(name, None)
        earlier = record.get("overlap", job.overlap)["in_training"]
        record["overlap"] = {**job.overlap, "in_training": earlier | job.overlap["in_training"]}
        record["test_digests"][name] = digests[name]
        folder.ledger.write(translations_file(name), "".join(line + "\n" for line in translations))
        folder.save_record(record)

    if not folder.ledger.is_users(CARD):
        if wanted or folder.is_from_this_attempt(record):
            folder.ledger.write(CARD, model_card(validator.model.config, validator.tokenizer, record))
    elif wanted:
        log.warning("%s has your edits, so the new scores are only in run.json", folder.path / CARD)
