"""From raw Multi30k to 38 dev BLEU. The peers get as much of `tiny`'s recipe as they have settings for, and our BPE."""

import json
import sys
from pathlib import Path

from hf_bpeatt.config.hardware import fast_precision
from hf_bpeatt.evaluation.scores import Scorer
from hf_bpeatt.files import read_lines

from .common import BPEATT, Setup, flags, report, run, shape
from .training import Job

_GOAL = 38
# Schedules depend on the budget, so each system has one: a peer's takes a little over three times our time.
# A peer that ends below the goal makes the ratio a lower bound.
_OUR_EPOCHS, _EOLE_STEPS, _JOEYNMT_STEPS = 3, 2200, 1300
_PEERS_RATE, _PEERS_DROPOUT, _WARMUP_SHARE = 0.005, 0.05, 0.15


def race(setup: Setup) -> None:
    data, out = setup.data / "multi30k", setup.work / "race"
    files = ["--train", data / "train.en", data / "train.de", "--dev", data / "val.en", data / "val.de"]
    settings = {"src": "en", "tgt": "de", "epochs": _OUR_EPOCHS * setup.scale, "eval_strategy": "no"}
    settings |= {"use_cpu": setup.device == "cpu", "output_dir": out}
    ours = run([*BPEATT, "train", "--overwrite", *files, *flags(settings)]).seconds
    scores = {"ours": json.loads((out / "run.json").read_text())["scores"]["validation"]["bleu"]}
    print(f"ours: {ours:.0f} s, {scores['ours']:.2f} BLEU", file=sys.stderr)

    job = Job(setup, "multi30k", ("en", "de"), 29_000, shape(128) | {"decoder_layers": 2})
    for language in job.languages:
        job.write_pieces(f"dev.{language}", lines := setup.lines(f"multi30k/val.{language}"))
        job.write_pieces(f"one.{language}", lines[:1])  # JoeyNMT must validate, which is not to count against it.
    scorer, seconds = Scorer([setup.lines("multi30k/val.de")]), {}
    for name, peer in {"eole": _eole, "JoeyNMT": _joeynmt}.items():
        seconds[name], output = peer(job)
        ids = [[int(piece) for piece in line.split() if piece.isdigit()] for line in read_lines(output)]
        scores[name] = scorer(job.tokenizer.batch_decode(ids))["bleu"]
        print(f"{name}: {seconds[name]:.0f} s, {scores[name]:.2f} BLEU", file=sys.stderr)
    note = "dev BLEU: " + ", ".join(f"{name} {bleu:.2f}" for name, bleu in scores.items())
    report(f"To {_GOAL} dev BLEU on Multi30k", ours, seconds, "s", note)


def _eole(job: Job) -> tuple[float, Path]:
    steps, on_gpu = round(_EOLE_STEPS * job.setup.scale), job.setup.device != "cpu"
    config, output = job.eole_config(steps, fast_precision(not on_gpu)), job.folder / "eole.de"
    # eole cannot open a model again whose rotary settings are all its defaults.
    config["model"] |= {"mlp_activation_fn": "gated-silu", "rope_config": {"rotary_interleave": False}}
    config["model"]["embeddings"] |= {"position_encoding_type": "Rotary"}
    config["training"] |= {
        "optim": "adamw",
        "adam_beta2": 0.98,
        "weight_decay": 0.1,
        "learning_rate": _PEERS_RATE,
        "decay_method": "cosine",
        "warmup_steps": round(_WARMUP_SHARE * steps),
        "dropout": [_PEERS_DROPOUT],
        "param_init_method": "xavier_uniform",
    }
    search = ["-model_path", job.folder / "eole", "-src", job.folder / "dev.en", "-output", output, "-beam_size", 5]
    search += ["-self_attn_backend", "pytorch", *(["-gpu_ranks", 0] if on_gpu else ["-compute_dtype", "fp32"])]
    return job.train_eole(config).seconds + run([job.setup.eole, "predict", *search]).seconds, output


def _joeynmt(job: Job) -> tuple[float, Path]:
    steps, width = round(_JOEYNMT_STEPS * job.setup.scale), job.shape["d_model"]
    pieces = job.setup.write("job/joeynmt-pieces", list(map(str, range(4, len(job.tokenizer)))))
    stack = {"type": "transformer", "hidden_size": width, "ff_size": job.shape["encoder_ffn_dim"], "layer_norm": "pre"}
    stack |= {"num_heads": job.shape["encoder_attention_heads"], "dropout": _PEERS_DROPOUT}
    stack |= {"embeddings": {"embedding_dim": width, "scale": True}}
    config = {
        "name": "race",
        "model_dir": str(job.folder / "joeynmt"),
        "use_cuda": job.setup.device != "cpu",
        "data": {"dataset_type": "plain"}
        | {split: str(job.folder / name) for split, name in [("train", "pieces"), ("dev", "one"), ("test", "dev")]}
        | {
            side: {"lang": language, "level": "word", "voc_file": str(pieces)}
            for side, language in zip(("src", "trg"), job.languages, strict=True)
        },
        "model": {"initializer": "xavier_uniform", "tied_embeddings": True, "tied_softmax": True}
        | {side: stack | {"num_layers": job.shape[f"{side}_layers"]} for side in ("encoder", "decoder")},
        "training": {
            "overwrite": True,
            "optimizer": "adamw",
            "adam_betas": [0.9, 0.98],
            "weight_decay": 0.1,
            "scheduling": "warmupinversesquareroot",  # Its one schedule that also anneals fails to start.
            "learning_rate": _PEERS_RATE,
            "learning_rate_warmup": round(_WARMUP_SHARE * steps),
            "learning_rate_min": 0.0,
            "label_smoothing": 0.1,
            "clip_grad_norm": 1.0,
            "normalization": "tokens",
            "batch_type": "token",
            "batch_size": job.batch_tokens,
            "epochs": 100,
            "updates": steps,
            "logging_freq": steps,
            "validation_freq": steps,
        },
        "testing": {"beam_size": 5, "beam_alpha": 1.0, "max_output_length": 80, "eval_metrics": ["bleu"]},
    }
    finished = run(
        [job.setup.joeynmt, "-m", "joeynmt", "train", job.setup.write("job/joeynmt.yaml", [json.dumps(config)])]
    )
    return finished.seconds, next(job.folder.glob("joeynmt/*.hyps.test"))
