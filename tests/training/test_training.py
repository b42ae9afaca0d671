import math
import shutil

import numpy as np
import pytest
import torch
from helpers import (
    TOY,
    assert_same_weights,
    random_model,
    record_of,
)
from safetensors.torch import load_file
from transformers import AutoModelForSeq2SeqLM, DataCollatorForSeq2Seq, TrainerCallback

import hf_bpeatt
from hf_bpeatt import BpeattTrainer, BpeattTrainingArguments
from hf_bpeatt.feeding.examples import Examples
from hf_bpeatt.training.budget import Budget
from hf_bpeatt.training.checkpoints import complete_checkpoints
from hf_bpeatt.training.muon import MuonAdamW


@pytest.fixture
def make_trainer(tokenizer, demo, tmp_path):
    def make(callbacks=(), keywords=None, **settings):
        arguments = BpeattTrainingArguments(
            str(tmp_path), use_cpu=True, **{"batch_tokens": 200, "max_steps": 12} | settings
        )
        data = {"train_dataset": demo["train"].take(60), "eval_dataset": demo["validation"].take(3)}
        return BpeattTrainer(
            random_model(len(tokenizer)).float(),
            arguments,
            processing_class=tokenizer,
            callbacks=list(callbacks),
            **data | (keywords or {}),
        )

    return make


def script_scores(trainer, scores):
    remaining = iter(scores)
    trainer._measure = lambda pairs, search: ([], {"bleu": next(remaining), "chrf": 0.0, "loss": 0.0})


def test_it_learns_to_translate_unseen_compounds(good_model):
    assert record_of(good_model)["scores"]["test"]["bleu"] > 75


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
    assert list(complete_checkpoints(tmp_path)) == [4, 8]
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


def test_muon_skips_an_fp16_overflow(tmp_path):
    model, scaler = random_model(40).float(), torch.amp.GradScaler("cpu")
    optimizer = MuonAdamW(model, BpeattTrainingArguments(str(tmp_path), muon_factor=4))
    scaler.scale(sum(weights.sum() for weights in model.parameters()) * 1e38).backward()
    scaler.step(optimizer)
    torch.testing.assert_close(model.state_dict(), random_model(40).float().state_dict())


def test_a_new_run_does_not_mix_with_an_old_ones_checkpoints(make_trainer):
    make_trainer(max_steps=2).train()
    with pytest.raises(ValueError, match="holds checkpoints"):
        make_trainer(max_steps=1).train()


def test_evaluate_takes_the_keywords_of_generate_and_several_sets(make_trainer, demo):
    sets = {"short": demo["validation"].take(2), "long": demo["test"].take(3)}
    trainer = make_trainer(keywords={"eval_dataset": sets}, eval_strategy="steps", eval_steps=6)
    letter = trainer.processing_class.convert_tokens_to_ids("a")
    metrics = trainer.evaluate(max_length=4, num_beams=2, no_repeat_ngram_size=2)
    assert metrics["eval_loss"] == pytest.approx((metrics["eval_short_loss"] + metrics["eval_long_loss"]) / 2)
    assert trainer.evaluate("long")["eval_loss"] == metrics["eval_long_loss"]
    searches = [{"max_length": most, "sequence_bias": [[[letter], 99.0]]} for most in (3, 5)]
    assert [trainer.predict(sets["long"], **search).predictions[0] for search in searches] == ["a", "aaa"]
    make_trainer(keywords={"eval_dataset": sets}, eval_strategy="epoch", metric_for_best_model="eval_long_chrf").train()


def test_compute_metrics_sees_the_translations_and_can_choose_the_best(make_trainer, tokenizer, demo):
    seen = []

    def compute_metrics(outputs):
        seen.append([tokenizer.batch_decode(ids, skip_special_tokens=True) for ids in outputs])
        return {"mine": -len(seen)}

    settings = {"eval_strategy": "steps", "eval_steps": 2, "metric_for_best_model": "mine", "patience": 1}
    trainer = make_trainer(keywords={"compute_metrics": compute_metrics}, **settings)
    trainer.train()
    assert trainer.state.global_step == 4
    pairs = demo["validation"].take(3)
    assert seen[0] == [trainer.predict(pairs, num_beams=1).predictions, pairs["target"][:]]


def test_a_users_collator_and_loss_function_are_used(make_trainer, tokenizer, tmp_path):
    calls = []

    def collator(rows):
        calls.append("collator")
        return DataCollatorForSeq2Seq(tokenizer)(rows)

    def loss(outputs, labels, num_items_in_batch):
        calls.append("loss")
        logits = outputs.logits.flatten(0, 1)
        summed = torch.nn.functional.cross_entropy(logits, labels.flatten(), label_smoothing=0.1, reduction="sum")
        return summed / num_items_in_batch

    plain = make_trainer(max_steps=3).train().training_loss
    shutil.rmtree(tmp_path)
    own = make_trainer(keywords={"data_collator": collator, "compute_loss_func": loss}, max_steps=3).train()
    assert own.training_loss == pytest.approx(plain, rel=1e-5)
    assert set(calls) == {"collator", "loss"}


@pytest.mark.parametrize(
    ("keywords", "settings", "name"),
    [
        ({}, {"neftune_noise_alpha": 5}, "neftune_noise_alpha"),
        ({}, {"per_device_train_batch_size": 32}, "per_device_train_batch_size"),
        ({"preprocess_logits_for_metrics": max}, {}, "preprocess_logits_for_metrics"),
        ({"optimizer_cls_and_kwargs": (torch.optim.SGD, {})}, {"muon_factor": 1}, "optimizer_cls_and_kwargs"),
    ],
)
def test_the_trainer_refuses_what_it_would_ignore(make_trainer, keywords, settings, name):
    with pytest.raises(ValueError, match=name):
        make_trainer(keywords=keywords, **settings)


def test_the_last_weights_are_kept_on_request(make_trainer, tmp_path):
    trainer = make_trainer(eval_strategy="steps", eval_steps=6, load_best_model_at_end=False, learning_rate=0.01)
    script_scores(trainer, [9, 1])
    trainer.train()
    last = load_file(tmp_path / "checkpoint-12/model.safetensors")["model.shared.weight"]
    assert torch.equal(trainer.model.lm_head.weight, last)
