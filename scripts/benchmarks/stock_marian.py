"""One epoch of stock Marian under a stock `Seq2SeqTrainer`, with length-sorted token batches. Prints its seconds.

It imports nothing of ours: python stock_marian.py JOB.json
"""

import json
import random
import sys
import tempfile
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import MarianConfig, MarianMTModel, Seq2SeqTrainer, Seq2SeqTrainingArguments

PAD, EOS = 0, 1


def token_batches(pairs: list[list[list[int]]], tokens: int) -> list[dict[str, torch.Tensor]]:
    groups: list[list] = [[]]
    for pair in sorted(pairs, key=lambda pair: (max(map(len, pair)), len(pair[1]))):
        if (len(groups[-1]) + 1) * max(map(len, pair)) > tokens:
            groups.append([])
        groups[-1].append(pair)
    batches = []
    for group in groups:
        input_ids = pad_sequence([torch.tensor(source) for source, _ in group], True, PAD)
        labels = pad_sequence([torch.tensor(target) for _, target in group], True, -100)
        decoder_input_ids = torch.nn.functional.pad(labels[:, :-1], (1, 0)).clamp(min=PAD)
        batches.append(
            {
                "input_ids": input_ids,
                "attention_mask": input_ids != PAD,
                "labels": labels,
                "decoder_input_ids": decoder_input_ids,
            }
        )
    random.Random(0).shuffle(batches)
    return batches


def smoothed_loss(outputs: dict, labels: torch.Tensor, num_items_in_batch: int) -> torch.Tensor:
    """Faster than `label_smoothing_factor`."""
    logits = outputs["logits"].flatten(0, 1)
    return (
        torch.nn.functional.cross_entropy(logits, labels.flatten(), label_smoothing=0.1, reduction="sum")
        / num_items_in_batch
    )


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    ids = {"pad_token_id": PAD, "eos_token_id": EOS, "decoder_start_token_id": PAD, "use_cache": False}
    model = MarianMTModel(MarianConfig(activation_function="relu", scale_embedding=True, **ids, **job["config"]))
    with tempfile.TemporaryDirectory() as unused:
        quiet = {
            "save_strategy": "no",
            "disable_tqdm": True,
            "remove_unused_columns": False,
            "logging_nan_inf_filter": False,
        }
        arguments = Seq2SeqTrainingArguments(
            unused, per_device_train_batch_size=1, num_train_epochs=1, **quiet, **job["arguments"]
        )
        batches = token_batches(job["pairs"], job["batch_tokens"])
        trainer = Seq2SeqTrainer(model, arguments, lambda one: dict(one[0]), batches, compute_loss_func=smoothed_loss)
        print("seconds", trainer.train().metrics["train_runtime"])


if __name__ == "__main__":
    main()
