"""Every method's models in code that we did not write. SGMR, with its two streams, only has to save and load."""

from functools import partial

import numpy as np
import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
)

import hf_bpeatt
from hf_bpeatt.config.methods import METHODS

ONE_STREAM = [method for method in METHODS if method != "sgmr"]


def load(folder):
    return AutoModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


def tokenized(pairs, tokenizer, num_proc=None, **options):
    def encode(batch):
        encoded = tokenizer(batch["source"], text_target=batch["target"], truncation=True, max_length=96, **options)
        return dict(encoded, labels=[[token or -100 for token in row] for row in encoded.labels])

    return Dataset.from_dict(pairs).map(encode, batched=True, num_proc=num_proc, remove_columns=list(pairs))


def stock_trainer(model, tokenizer, dataset, folder, compute_metrics=None, **settings):
    settings = {
        "max_steps": 8,
        "learning_rate": 5e-3,
        "save_strategy": "no",
        "use_cpu": True,
        "disable_tqdm": True,
    } | settings
    collator = DataCollatorForSeq2Seq(tokenizer, model)
    arguments = Seq2SeqTrainingArguments(str(folder), **settings)
    return Seq2SeqTrainer(model, arguments, collator, dataset, dataset, tokenizer, compute_metrics=compute_metrics)


@pytest.mark.parametrize("method", ONE_STREAM)
def test_the_stock_trainer_trains_and_evaluates(toy_model, demo, tmp_path, method):
    model, tokenizer = load(toy_model(method))
    tokenizer.add_tokens(["Holzkiste"])
    model.resize_token_embeddings(len(tokenizer))
    pairs, seen = demo["train"][:21], []

    def compute_metrics(outputs):
        predictions, references = (tokenizer.batch_decode(ids, skip_special_tokens=True) for ids in outputs)
        seen.append(references)
        return {
            "chrf": hf_bpeatt.BpeattMetric(keep_in_memory=True).compute(predictions=predictions, references=references)[
                "chrf"
            ]
        }

    features = {"predict_with_generate": True, "generation_max_length": 12, "label_smoothing_factor": 0.1, "bf16": True}
    features |= {"gradient_accumulation_steps": 2, "gradient_checkpointing": True, "max_steps": 4}
    trainer = stock_trainer(
        model, tokenizer, tokenized(pairs, tokenizer, num_proc=2), tmp_path, compute_metrics, **features
    )
    before = trainer.evaluate()
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < before["eval_loss"]
    assert seen[0] == pairs["target"]


@pytest.mark.parametrize("method", METHODS)
def test_every_search_gives_the_same_after_saving_again(toy_model, demo, tmp_path, method):
    def searches(model, tokenizer, **padding):
        inputs = tokenizer(demo["test"]["source"][:3], return_tensors="pt", **padding)
        torch.manual_seed(0)
        options = [{"num_beams": 1}, {"num_beams": 3, "num_return_sequences": 2}, {"num_beams": 1, "do_sample": True}]
        return [model.generate(**inputs, max_length=10, **search).tolist() for search in options]

    model, tokenizer = load(toy_model(method))
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert searches(*load(tmp_path), padding="max_length", max_length=150) == searches(model, tokenizer, padding=True)


@pytest.mark.parametrize("method", ONE_STREAM)
def test_lora_trains_saves_and_merges(toy_model, demo, tmp_path, method):
    model, tokenizer = load(toy_model(method))
    lora = get_peft_model(model, LoraConfig(task_type="SEQ_2_SEQ_LM", r=2, target_modules=["q_proj", "v_proj", "fc1"]))
    stock_trainer(lora, tokenizer, tokenized(demo["train"][:16], tokenizer), tmp_path, max_steps=2).train()
    idle = {name for name, weights in lora.named_parameters() if "lora_B" in name and not weights.any()}
    assert all(".fusion." in name and not tokenizer.scheme.num_candidates for name in idle)  # It had no group to fuse.
    lora.eval().save_pretrained(tmp_path)
    merged = PeftModel.from_pretrained(load(toy_model(method))[0], tmp_path).merge_and_unload()
    inputs = tokenizer("Die Holzkisten.", text_target="The boxes.", return_tensors="pt")
    torch.testing.assert_close(merged(**inputs).logits, lora(**inputs).logits, atol=1e-4, rtol=1e-4)
    assert torch.equal(*(each.generate(input_ids=inputs.input_ids, max_length=6) for each in (merged, lora)))


def test_accumulation_equals_a_larger_batch(toy_model, demo, tmp_path):
    def loss(batch_size, steps):
        model, tokenizer = (
            AutoModelForSeq2SeqLM.from_pretrained(toy_model("bpeatt"), dropout=0.0),
            load(toy_model("bpeatt"))[1],
        )
        sizes = {"per_device_train_batch_size": batch_size, "gradient_accumulation_steps": steps, "max_steps": 3}
        return (
            stock_trainer(model, tokenizer, tokenized(demo["train"][:16], tokenizer), tmp_path, **sizes)
            .train()
            .training_loss
        )

    assert loss(4, 4) == pytest.approx(loss(16, 1), rel=1e-4)


def test_predict_concatenates_batches_of_different_widths(toy_model, demo, tmp_path):
    model, tokenizer = load(toy_model("bpeatt"))
    dataset = tokenized(demo["train"][:11], tokenizer)
    logits, states = (
        stock_trainer(model, tokenizer, dataset, tmp_path, per_device_eval_batch_size=4).predict(dataset).predictions
    )
    assert (len(logits), states.shape[:2]) == (11, (11, max(map(len, dataset["input_ids"]))))


def note_input_ids(batches, model, positional, inputs):
    batches.append(inputs["input_ids"].tolist())


@pytest.mark.parametrize(("method", "padding", "workers"), [("bpeatt", "max_length", 1), ("bpe-dropout", False, 0)])
def test_one_line_gives_the_training_set_alone_fresh_draws(toy_model, demo, tmp_path, method, padding, workers):
    model, tokenizer = load(toy_model(method))
    tokenizer, pairs, batches = tokenizer.with_settings(bpe_dropout=0.3), demo["train"][:8], []
    dataset = tokenized(pairs, tokenizer, padding=padding)
    loading = {"dataloader_num_workers": workers, "dataloader_persistent_workers": workers > 0}
    trainer = stock_trainer(model, tokenizer, dataset, tmp_path, max_steps=3, **loading)
    hf_bpeatt.resample_each_epoch(trainer)
    model.register_forward_pre_hook(partial(note_input_ids, batches), with_kwargs=True)
    trainer.train()
    trainer.evaluate()
    *epochs, evaluated = (sorted(tuple(np.trim_zeros(row)) for row in batch) for batch in batches)
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert all(
        sorted(tokenizer.batch_decode(epoch, skip_special_tokens=True)) == sorted(pairs["source"]) for epoch in epochs
    )
    assert evaluated == sorted(map(tuple, tokenizer(pairs["source"]).input_ids))


def test_fresh_draws_keep_a_fixed_width(toy_model, demo, tmp_path):
    model, tokenizer = load(toy_model("bpe-dropout"))
    pairs = demo["train"][:8]
    full_rows = Dataset.from_dict(
        dict(tokenizer(pairs["source"], text_target=pairs["target"], truncation=True, max_length=6))
    )
    trainer = stock_trainer(model, tokenizer, full_rows, tmp_path)
    hf_bpeatt.resample_each_epoch(trainer)
    assert {len(trainer.train_dataset[row][column]) for row in range(8) for column in full_rows.column_names} == {6}
