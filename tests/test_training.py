import json
import math
import os
import signal

import numpy as np
import pytest
import torch
from helpers import (
    TOY,
    assert_same_weights,
    random_model,
    read_lines,
    record_of,
    train_arguments,
    write_corpus,
    write_lines,
)
from safetensors.torch import load_file
from transformers import AutoModelForSeq2SeqLM, TrainerCallback

import hf_bpeatt
from hf_bpeatt import BpeattTrainer, BpeattTrainingArguments
from hf_bpeatt.training.batching import TokenBatches
from hf_bpeatt.training.budget import Budget
from hf_bpeatt.training.checkpoints import CheckpointKeeper, sealed_checkpoints
from hf_bpeatt.training.examples import Batch, Examples
from hf_bpeatt.training.muon import MuonAdamW
from hf_bpeatt.training.presets import PRESETS
from hf_bpeatt.training.settings import Settings


@pytest.fixture
def make_trainer(tokenizer, demo, tmp_path):
    def make(callbacks=(), **settings):
        arguments = BpeattTrainingArguments(
            str(tmp_path), use_cpu=True, **{"batch_tokens": 200, "max_steps": 12} | settings
        )
        data = {"train_dataset": demo["train"].take(60), "eval_dataset": demo["validation"].take(3)}
        return BpeattTrainer(
            random_model(len(tokenizer)).float(),
            arguments,
            processing_class=tokenizer,
            callbacks=list(callbacks),
            **data,
        )

    return make


def script_scores(trainer, scores):
    remaining = iter(scores)
    trainer._measure = lambda pairs, beam: ([], {"bleu": next(remaining), "chrf": 0.0, "loss": 0.0})


@pytest.fixture
def interrupt_at(monkeypatch):
    """Sends this process Ctrl-C during a chosen step of the next run."""
    steps = []

    def on_step_begin(self, args, state, control, **kwargs):
        if steps == [state.global_step + 1]:
            steps.clear()
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(CheckpointKeeper, "on_step_begin", on_step_begin, raising=False)
    return steps.append


def test_it_learns_to_translate_unseen_compounds(good_model):
    assert record_of(good_model)["scores"]["test"]["bleu"] > 75


@pytest.mark.parametrize("processes", [1, 3])
def test_batches_cover_each_pair_once_within_the_limit(processes):
    sources, targets = np.random.default_rng(0).integers(1, 60, (2, 500))
    epochs = []
    for epoch in (0, 1):
        shares = [TokenBatches(sources, targets, 200, 7, rank, processes) for rank in range(processes)]
        for share in shares:
            share.epoch = epoch
        batches = [np.concatenate([batch.rows for batch in parts]) for parts in zip(*shares, strict=True)]
        assert sorted(np.concatenate(batches)) == list(range(500))
        assert all(len(rows) * max(sources[rows].max(), targets[rows].max()) <= 200 for rows in batches)
        epochs.append([frozenset(rows) for rows in batches])
    assert len(epochs[0]) == len(epochs[1]) == len(shares[0])
    assert set(epochs[0]) != set(epochs[1])


def test_draws_depend_on_seed_epoch_and_example_alone(tokenizer, demo):
    noisy = tokenizer.with_settings(bpe_dropout=0.5, sample_target=True)

    def drawn(rows, epoch, seed=1):
        batch = Examples(demo["test"], noisy, seed)[Batch(np.array(rows), epoch)]
        return [[token for token in batch[name][-1].tolist() if token > 0] for name in ("input_ids", "labels")]

    assert drawn([5], 0) == drawn([9, 2, 5], 0)
    for other in (drawn([5], 1), drawn([5], 0, seed=2)):
        assert all(mine != theirs for mine, theirs in zip(drawn([5], 0), other, strict=True))
    fixed = noisy(demo["test"][5]["source"], text_target=demo["test"][5]["target"])
    assert drawn([5], None) == [fixed.input_ids, fixed.labels]


def test_twins_share_their_target_and_differ_in_the_sources_draw(tokenizer, demo):
    noisy = tokenizer.with_settings(num_candidates=0, bpe_dropout=0.5, sample_source=True, sample_target=True)
    examples, rows = Examples(demo["test"], noisy, 1, twins=True), np.arange(4)
    batch = examples[Batch(rows, 0)]
    assert torch.equal(*batch["labels"].chunk(2))
    assert not torch.equal(*batch["input_ids"].chunk(2))
    assert noisy.batch_decode(batch["input_ids"], skip_special_tokens=True) == 2 * demo["test"]["source"][:4]
    assert len(examples[Batch(rows, None)]["labels"]) == 4
    assert torch.equal(*examples[Batch(rows, 0, is_drawn=False)]["input_ids"].chunk(2))


def test_dropout_and_draws_rise_with_the_epochs(make_trainer, monkeypatch):
    batches, rates, fetch = [], {}, Examples.__getitem__
    monkeypatch.setattr(Examples, "__getitem__", lambda self, batch: batches.append(batch) or fetch(self, batch))

    class Watch(TrainerCallback):
        def on_step_begin(self, args, state, control, model, **kwargs):
            rates[int(state.epoch)] = {
                module.dropout_rate for module in [model.model.encoder, *model.model.decoder.layers]
            }

    trainer = make_trainer([Watch()], max_steps=-1, num_train_epochs=3, batch_tokens=1, dropout_warmup=2, draw_warmup=2)
    trainer.model.config.dropout = 0.4
    trainer.train()
    assert [rate for found in rates.values() for rate in found] == pytest.approx([0.2, 0.4 * 0.75**0.5, 0.4])
    shares = [np.mean([batch.is_drawn for batch in batches if batch.epoch == epoch]) for epoch in range(3)]
    assert 0.3 < shares[0] < shares[1] < shares[2] == 1


@pytest.mark.parametrize("method", ["bpeatt", "bpeatt-plus"])
def test_runs_repeat_exactly_whatever_the_workers(corpus, toy_model, tmp_path, method):
    hf_bpeatt.train(corpus, "de", "en", tmp_path, **TOY | {"dataloader_num_workers": 2, "method": method})
    assert_same_weights(tmp_path, toy_model(method))


def test_the_papers_schedule(make_trainer):
    trainer = make_trainer(lr_scheduler_type="inverse_sqrt", warmup_steps=4, learning_rate=1e-3, logging_steps=1)
    trainer.train()
    rates = [entry["learning_rate"] for entry in trainer.state.log_history if "learning_rate" in entry]
    assert rates == pytest.approx([1e-3 * min(step / 4, math.sqrt(4 / max(step, 1))) for step in range(12)])


@pytest.mark.parametrize(
    ("schedule", "warmup"), [("linear", 0.1), ("cosine", 0.1), ("inverse_sqrt", 4000), ("linear", 0)]
)
def test_the_rate_anneals_to_a_time_budget(tmp_path, schedule, warmup):
    budget = Budget(BpeattTrainingArguments(str(tmp_path), minutes=1, lr_scheduler_type=schedule, warmup_steps=warmup))
    factors = []
    for step in range(301):
        budget.progress = step / 300
        factors.append(budget.rate_factor(step))
    peak = int(np.argmax(factors))
    assert factors[peak] == pytest.approx(1, abs=0.01)
    assert factors[:peak] == sorted(factors[:peak])
    assert factors[peak:] == sorted(factors[peak:], reverse=True)
    assert factors[-1] == 0


def test_a_time_budget_ends_the_run_with_a_validation(make_trainer, monkeypatch):
    """The clock is scripted: it advances one second whenever it is read."""
    monkeypatch.setattr(Budget, "_read_clock", lambda budget: setattr(budget, "seconds", budget.seconds + 1))
    trainer = make_trainer(minutes=0.5, max_steps=-1, num_train_epochs=1000, eval_strategy="steps", eval_steps=0.4)
    trainer.train()
    assert trainer.budget.seconds == 30
    assert [entry["step"] for entry in trainer.state.log_history if "eval_bleu" in entry] == [12, 23, 27]


def test_it_stops_early_and_keeps_the_best_weights(make_trainer, tmp_path):
    trainer = make_trainer(eval_strategy="steps", eval_steps=2, patience=2)
    script_scores(trainer, [1, 5, 4, 3, 9, 9])
    trainer.train()
    assert trainer.state.global_step == 8
    assert list(sealed_checkpoints(tmp_path)) == [4, 8]
    assert torch.equal(
        trainer.model.lm_head.weight, load_file(tmp_path / "checkpoint-4/model.safetensors")["model.shared.weight"]
    )


@pytest.mark.parametrize(("score_of_average", "kept"), [(9, [8, 10, 12]), (1, [2])])
def test_the_average_is_kept_unless_it_is_worse(make_trainer, tmp_path, score_of_average, kept):
    trainer = make_trainer(eval_strategy="steps", eval_steps=2, average_checkpoints=3, learning_rate=0.01)
    script_scores(trainer, [8, 2, 3, 4, 5, 6, score_of_average])
    trainer.train()
    saved = [load_file(tmp_path / f"checkpoint-{step}/model.safetensors")["model.shared.weight"] for step in kept]
    torch.testing.assert_close(trainer.model.lm_head.weight, torch.stack(saved).mean(0))


def test_a_non_finite_loss_stops_and_keeps_the_last_good_checkpoint(make_trainer, tmp_path):
    class Poison(TrainerCallback):
        def on_step_begin(self, args, state, control, model, **kwargs):
            if state.global_step == 5:
                model.lm_head.weight.data[9] = math.inf

    with pytest.raises(FloatingPointError, match=r"stopped being finite.*checkpoint-4"):
        make_trainer([Poison()], eval_strategy="steps", eval_steps=4).train()
    assert AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "checkpoint-4").lm_head.weight.isfinite().all()


@pytest.mark.parametrize(
    ("step", "settings"),
    [
        (5, {"method": "bpeatt"}),
        (35, {"method": "bpeatt-plus"}),
        (7, {"method": "bpeatt-plus", "optim": "adamw_torch"}),
        (23, {"gradient_accumulation_steps": 2, "eval_strategy": "epoch", "method": "bpe-dropout"}),
        (9, {"method": "bpe-dropout", "consistency": 1}),
        (25, {"method": "sgmr"}),
    ],
)
def test_ctrl_c_saves_and_the_same_command_resumes_exactly(bpeatt, corpus, tmp_path, interrupt_at, step, settings):
    settings = {"max_steps": 42, "eval_steps": 20} | settings
    bpeatt(*train_arguments(corpus, tmp_path / "whole", **settings))
    interrupt_at(step)
    with pytest.raises(KeyboardInterrupt, match=f"saved step {step}"):
        bpeatt(*train_arguments(corpus, tmp_path / "broken", **settings))
    assert [path.name for path in (tmp_path / "broken").iterdir()] == ["checkpoints"]
    with pytest.raises(ValueError, match=r"unfinished run with other settings \(weight_decay was 0.1, now 0.2\)"):
        bpeatt(*train_arguments(corpus, tmp_path / "broken", **settings | {"weight_decay": 0.2}))
    bpeatt(*train_arguments(corpus, tmp_path / "broken", **settings))
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


def test_a_model_is_replaced_only_on_request_and_only_by_a_finished_one(bpeatt, corpus, demo, tmp_path, interrupt_at):
    out = tmp_path / "model"
    bpeatt(*train_arguments(corpus, out, method="sdpe"))
    before = (out / "model.safetensors").stat().st_mtime_ns
    assert "test: BLEU" in bpeatt(*train_arguments(corpus, out, method="sdpe"))
    other = write_corpus(tmp_path / "other", {"train": demo["train"].take(50)})
    with pytest.raises(ValueError, match=r"the train data changed.*--overwrite"):
        bpeatt(*train_arguments(other, out, method="sdpe"))
    with pytest.raises(ValueError, match="already holds a model"):
        bpeatt("learn", "--text", corpus / "train.en", "--output-dir", out)
    interrupt_at(2)
    with pytest.raises(KeyboardInterrupt):
        bpeatt(*train_arguments(other, out), "--overwrite")
    assert (out / "model.safetensors").stat().st_mtime_ns == before
    bpeatt(*train_arguments(other, out), "--overwrite")
    assert not {"segmenters.safetensors", "checkpoints"} & {path.name for path in out.iterdir()}
    assert [path.name for path in (out / "translations").iterdir()] == ["validation.txt"]


def test_fine_tuning_starts_from_the_model_and_learns_the_new_data(bpeatt, good_model, demo, tmp_path):
    def renamed(pairs):
        return {
            "source": pairs["source"],
            "target": [line.replace("Today", "Today the new") for line in pairs["target"]],
        }

    data = write_corpus(tmp_path / "data", {"train": renamed(demo["train"][:600]), "test": renamed(demo["test"][:30])})
    options = [
        "--init-from",
        good_model,
        "--max-steps",
        60,
        "--eval-strategy",
        "no",
        "--bf16",
        "no",
        "--preset",
        "tiny",
    ]
    bpeatt("train", "--data", data, "--src", "de", "--tgt", "en", "--output-dir", tmp_path / "tuned", *options)
    assert record_of(tmp_path / "tuned")["scores"]["test"]["bleu"] > 60
    assert any(line.startswith("Today the new the") for line in read_lines(tmp_path / "tuned/translations/test.txt"))
    assert (tmp_path / "tuned/vocabulary.json").read_bytes() == (good_model / "vocabulary.json").read_bytes()


def test_a_learned_tokenizer_is_reused(bpeatt, corpus, tmp_path):
    bpeatt(
        "learn",
        "--text",
        corpus / "train.en",
        corpus / "dev.de",
        "--method",
        "sdpe",
        "--vocab-size",
        90,
        "--output-dir",
        tmp_path / "learned",
    )
    arguments = [argument for argument in train_arguments(corpus, tmp_path / "model") if "vocab-size" not in argument]
    bpeatt(*arguments, "--tokenizer", tmp_path / "learned")
    assert json.loads((tmp_path / "model/tokenizer_config.json").read_text())["target_segmenter"] == "sdpe"
    for name in ("vocabulary.json", "segmenters.safetensors"):
        assert (tmp_path / "model" / name).read_bytes() == (tmp_path / "learned" / name).read_bytes()


def test_logging_goes_through_report_to(corpus, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    hf_bpeatt.train(corpus, "de", "en", tmp_path, **TOY | {"report_to": "tensorboard", "logging_steps": 2})
    (events,) = tmp_path.rglob("events.out.*")
    assert {"train/loss", "eval/bleu"} <= set(EventAccumulator(str(events)).Reload().Tags()["scalars"])


def test_muon_equals_torchs(tmp_path):
    ours, theirs = (random_model(40).float() for _ in range(2))
    arguments = BpeattTrainingArguments(str(tmp_path), learning_rate=0.005, muon_factor=4, weight_decay=0.1)
    matrices = {
        name: weights for name, weights in theirs.named_parameters() if weights.ndim == 2 and ".layers." in name
    }
    optimizers = MuonAdamW(ours, arguments), torch.optim.Muon(matrices.values(), lr=0.02, weight_decay=0.1)
    for _ in range(3):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close({name: ours.get_parameter(name) for name in matrices}, matrices, atol=2e-3, rtol=0)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_budget_or_a_size_replaces_the_presets(preset):
    values = Settings.resolve({"preset": preset, "minutes": "5", "merges": 99, "learning-rate": "3e-4"}).values
    assert (values["minutes"], values["learning_rate"], values.get("vocab_size")) == (5, 3e-4, None)
    assert values["num_train_epochs"] > PRESETS[preset]["num_train_epochs"]


def test_muon_skips_an_fp16_overflow(tmp_path):
    model, scaler = random_model(40).float(), torch.amp.GradScaler("cpu")
    optimizer = MuonAdamW(model, BpeattTrainingArguments(str(tmp_path), muon_factor=4))
    scaler.scale(sum(weights.sum() for weights in model.parameters()) * 1e38).backward()
    scaler.step(optimizer)
    torch.testing.assert_close(model.state_dict(), random_model(40).float().state_dict())


def test_naming_an_optimiser_turns_muon_off():
    assert "muon_factor" not in Settings.resolve({"preset": "tiny", "optim": "adafactor"}).values


def test_fine_tuning_obeys_the_learning_rate_and_keeps_the_search(toy_model, corpus, tmp_path):
    start = toy_model("bpeatt")
    hf_bpeatt.train(
        corpus, "de", "en", tmp_path, init_from=start, preset="tiny", max_steps=3, learning_rate=1e-9, bf16=False
    )
    assert_same_weights(start, tmp_path, atol=1e-7, rtol=0)
    assert record_of(tmp_path)["settings"]["beam"] == TOY["beam"]


def test_overwriting_spares_what_a_run_starts_from_and_other_programs_files(bpeatt, corpus, tmp_path, interrupt_at):
    interrupt_at(2)
    with pytest.raises(KeyboardInterrupt):
        bpeatt(*train_arguments(corpus, tmp_path))
    with pytest.raises(ValueError, match="would delete"):
        hf_bpeatt.train(corpus, "de", "en", tmp_path, overwrite=True, init_from=tmp_path / "checkpoints/checkpoint-2")
    (tmp_path / "checkpoints/run.json").unlink()
    with pytest.raises(ValueError, match="another program's files"):
        bpeatt(*train_arguments(corpus, tmp_path), "--overwrite")
    assert list(sealed_checkpoints(tmp_path / "checkpoints")) == [2]


def test_a_new_run_does_not_mix_with_an_old_ones_checkpoints(make_trainer):
    make_trainer(max_steps=2).train()
    with pytest.raises(ValueError, match="holds checkpoints"):
        make_trainer(max_steps=1).train()


def test_the_users_own_files_survive_overwriting(bpeatt, corpus, tmp_path):
    human, readme = (
        write_lines(tmp_path / "translations/human.en", ["mine"]),
        write_lines(tmp_path / "README.md", ["mine"]),
    )
    with pytest.raises(ValueError, match=r"would replace .*README\.md"):
        bpeatt(*train_arguments(corpus, tmp_path), "--overwrite")
    readme.unlink()
    for _ in range(2):
        bpeatt(*train_arguments(corpus, tmp_path), "--overwrite")
    assert read_lines(human) == ["mine"]
    assert (tmp_path / "model.safetensors").stat().st_mode == human.stat().st_mode


def test_a_test_set_can_be_added_to_a_finished_run(bpeatt, corpus, tmp_path):
    bpeatt(*train_arguments(corpus, tmp_path))
    trained_at = (tmp_path / "model.safetensors").stat().st_mtime_ns
    assert "test-2: BLEU" in bpeatt(
        *train_arguments(corpus, tmp_path), "--test", corpus / "test.de", corpus / "test.en"
    )
    scores = record_of(tmp_path)["scores"]
    assert scores["test-2"]["chrf"] == scores["test"]["chrf"]
    assert (tmp_path / "model.safetensors").stat().st_mtime_ns == trained_at
