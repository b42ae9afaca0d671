"""T5 as transformers' own examples run it. It imports nothing of ours.

python stock_t5.py translate MODEL BATCH_SIZE SOURCES OUTPUT
python stock_t5.py train MODEL BATCH_SIZE SOURCES TARGETS [bf16]
"""

import sys
import tempfile
from pathlib import Path

import torch
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
)

work, name, batch_size, first, second = sys.argv[1:6]
model, tokenizer, size = (
    AutoModelForSeq2SeqLM.from_pretrained(name),
    AutoTokenizer.from_pretrained(name),
    int(batch_size),
)
sources = ["translate English to German: " + line for line in Path(first).read_text("utf-8").splitlines()]

if work == "translate":
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    outputs = []
    for start in range(0, len(sources), size):
        inputs = tokenizer(sources[start : start + size], padding=True, return_tensors="pt").to(model.device)
        outputs += tokenizer.batch_decode(model.generate(**inputs, max_length=200), skip_special_tokens=True)
    Path(second).write_text("".join(line + "\n" for line in outputs), "utf-8")
else:
    targets = Path(second).read_text("utf-8").splitlines()
    pairs = [tokenizer(source, text_target=target) for source, target in zip(sources, targets, strict=True)]
    with tempfile.TemporaryDirectory() as unused:
        arguments = Seq2SeqTrainingArguments(
            unused,
            per_device_train_batch_size=size,
            num_train_epochs=1,
            save_strategy="no",
            bf16="bf16" in sys.argv,
            use_cpu=not torch.cuda.is_available(),
        )
        trainer = Seq2SeqTrainer(model, arguments, DataCollatorForSeq2Seq(tokenizer, model), pairs)
        print("seconds", trainer.train().metrics["train_runtime"])
