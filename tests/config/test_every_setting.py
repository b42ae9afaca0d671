"""Every setting, in several kinds of run, either changes what happens or is refused."""

import hashlib
import shutil
from functools import cache

import pytest
import torch
import transformers
from helpers import read_lines, toy, write_lines

import hf_bpeatt
from hf_bpeatt.config.arguments import UNUSED, BpeattTrainingArguments
from hf_bpeatt.config.inputs import Inputs
from hf_bpeatt.config.settings import all_settings
from hf_bpeatt.families.loading import load_any_tokenizer
from hf_bpeatt.runs.planning import Draft
from hf_bpeatt.training.reporting import TrainingReport

# Our own settings and input files, each with a value that no kind of run below has.
# A pair is a value, and the other settings that it needs.
OURS = {
    "method": "bpe-dropout", "preset": "small", "co_teaching": False, "max_words": 12, "max_ratio": 1.35,
    "vocab_size": 140, "merges": 30, "source_segmenter": "sdpe", "target_segmenter": "spm", "sample_source": True,
    "sample_target": True, "shared_draws": True, "draw_frequency": 1, "bpe_dropout": 0.6, "temperature": 9,
    "num_candidates": 2, "candidate": "characters", "rare_frequency": 999, "rare_probability": 0.5, "num_merges": 9,
    "pretokenized": True, "lowercase": True, "dictionary_breaks": False, "segmenter_layers": 2, "segmenter_width": 8,
    "segmenter_ffn_dim": 8, "segmenter_heads": 4, "segmenter_dropout": 0.5, "mask_characters": True,
    "segment_masked": False, "segmenter_steps": 2, "segmenter_batch_symbols": 99, "segmenter_learning_rate": 0.1,
    "damping": "one", "d_model": 8, "encoder_layers": 2, "encoder_ffn_dim": 8, "encoder_attention_heads": 1,
    "decoder_layers": 2, "decoder_ffn_dim": 8, "decoder_attention_heads": 1, "activation_function": "gelu",
    "dropout": 0.5, "attention_dropout": 0.5, "activation_dropout": 0.5, "normalize_before": False,
    "rotary_positions": False, "gated_ffn": False, "fusion_layers": 2, "minutes": 1e-6, "batch_tokens": 200,
    "patience": 1, "average_checkpoints": (2, {"load_best_model_at_end": False}), "load_best_model_at_end": False,
    "save_minutes": 1e-9, "muon_factor": 3,
    "consistency": 1, "shared_spelling": 0.5, "phrases": 3, "dropout_warmup": 1, "draw_warmup": 9, "beam": 3,
    "length_penalty": -3, "bleu_tokenizer": "char", "text": "TEXT", "word_counts": "COUNTS",
    "target_segmentation": "CUTS", "copy_slots": True, "near_words": True, "swap_words": 1, "text_noise": 1,
    "short_lines": 1, "word_marks": ".", "lora": True, "lora_rank": (2, {"lora": True}),
}  # fmt: skip
# transformers' own.
STOCK = {
    "num_train_epochs": (0.1, {"max_steps": None}), "max_steps": 3, "learning_rate": 0.1, "lr_scheduler_type": "cosine",
    "lr_scheduler_kwargs": ({"power": 3}, {"lr_scheduler_type": "polynomial"}), "warmup_steps": 3, "optim": "sgd",
    "optim_args": ("momentum=0.9", {"optim": "sgd"}), "weight_decay": 0.9, "adam_beta1": 0.5, "adam_beta2": 0.5,
    "adam_epsilon": 0.1, "gradient_accumulation_steps": 2, "max_grad_norm": 0.01, "label_smoothing_factor": 0.5,
    "bf16": True, "gradient_checkpointing": True, "activation_checkpointing": True,
    "logging_strategy": ("no", {"max_steps": 50, "eval_steps": 50}),
    "logging_steps": 2, "logging_first_step": (True, {"logging_steps": 3}), "include_num_input_tokens_seen": "all",
    "log_level": "debug", "disable_tqdm": True, "eval_strategy": "no", "eval_steps": 3, "eval_delay": 3,
    "eval_on_start": True, "save_strategy": ("epoch", {"max_steps": 30, "eval_steps": 30}), "save_steps": 3,
    "save_total_limit": (3, {"eval_steps": 1}), "greater_is_better": False, "full_determinism": True,
    "metric_for_best_model": ("chrf", {"max_steps": 120, "eval_steps": 20}),
    "generation_num_beams": (3, {"max_steps": 120, "eval_steps": 20}),
    "seed": 1, "data_seed": 1, "dataloader_num_workers": 1, "skip_memory_metrics": False,
    "generation_max_length": 3, "dataloader_prefetch_factor": (3, {"dataloader_num_workers": 1}),
    "dataloader_persistent_workers": (False, {"dataloader_num_workers": 1}),
    "dataloader_multiprocessing_context": ("forkserver", {"dataloader_num_workers": 1}),
}  # fmt: skip
# These need a Hub, a launcher, a GPU, a logger or a script of the user's, so a plain run refuses them.
REFUSED = {
    "do_train": True, "do_eval": False, "do_predict": False, "restore_callback_states_from_checkpoint": True,
    "accelerator_config": {"non_blocking": True}, "fsdp_config": {"version": 2}, "resume_from_checkpoint": "x",
    "generation_config": "x", "hub_token": "x", "hub_private_repo": True, "hub_model_id": "x", "hub_revision": "x",
    "run_name": "x", "project": "x", "trackio_space_id": "x", "trackio_bucket_id": "x", "trackio_static_space_id": "x",
    "ddp_find_unused_parameters": True, "ddp_bucket_cap_mb": 1, "ddp_broadcast_buffers": True, "ddp_static_graph": True,
    "ddp_backend": "gloo", "ddp_timeout": 9, "local_rank": 0, "log_on_each_node": False, "log_level_replica": "debug",
    "dataloader_pin_memory": True, "torch_empty_cache_steps": 1, "tf32": True, "optim_target_modules": "fc1",
    "gradient_checkpointing_kwargs": {"use_reentrant": True},
    "activation_checkpointing_kwargs": {"use_reentrant": True}, "fp16": True, "per_device_train_batch_size": 8,
}  # fmt: skip
# The stock training loop or other tests see to these: the Hub, loggers, devices, compiling and debugging.
ELSEWHERE = {"push_to_hub", "report_to", "use_cpu", "debug", "logging_nan_inf_filter"}
ELSEWHERE |= {"torch_compile", "torch_compile_backend", "torch_compile_mode"}
ELSEWHERE |= {"text_ratio"}  # With the tests of synthetic pairs.

# The highest loss counts as the best, so that the best weights are not the last.
SHARED = {"eval_steps": 2, "metric_for_best_model": "loss", "greater_is_better": True, "logging_steps": 1}
KINDS = {
    "bpe": {"method": "bpe"},
    "default": {"draw_warmup": 0},
    "wdpe": {"method": "wdpe-mass", "sample_source": True, "sample_target": True, "num_candidates": 1},
    "sgmr": {"method": "sgmr", "max_steps": 9},
    "fine-tuning": {"init_from": "MODEL"},
    "pretrained": {"init_from": "PRETRAINED", "method": "bpeatt", "learning_rate": 0.01, "preset": None},
}


def value_and_needs(entry):
    return entry if isinstance(entry, tuple) else (entry, {})


def test_no_setting_is_left_out():
    assert not all_settings().keys() - {*OURS, *STOCK, *REFUSED, *ELSEWHERE, *UNUSED}


@pytest.mark.parametrize("name", sorted(all_settings().keys() & {*UNUSED, *REFUSED}))
def test_a_setting_that_cannot_act_is_refused(corpus, tmp_path, name):
    default = getattr(BpeattTrainingArguments, name, None)
    value = REFUSED.get(name, not default if isinstance(default, bool) else "checkpoint" if default == "end" else 3)
    with pytest.raises(ValueError, match=f"{name} (would have no effect|cannot be)"):
        hf_bpeatt.train(corpus, "de", "en", tmp_path, **toy(**{name: value}))


@pytest.fixture(scope="module")
def outcome(corpus, toy_model, checkpoint, tmp_path_factory):
    """All that can be seen of a run with some settings, apart from the files that merely repeat them."""
    scratch = tmp_path_factory.mktemp("settings")
    data = scratch / "data"
    for split, size in [("train", 60), ("dev", 3)]:
        write_lines(data / f"{split}.en", [f"{line} 12" for line in read_lines(corpus / f"{split}.en")[:size]])
        write_lines(
            data / f"{split}.de", [f"{line} 日本語の本 12" for line in read_lines(corpus / f"{split}.de")[:size]]
        )
    files = {
        "TEXT": [write_lines(scratch / "text", ["unheard words"] * 99)],
        "COUNTS": write_lines(scratch / "counts", ["unheard 999"]),
        "CUTS": write_lines(scratch / "cuts", [line.replace("he", "h@@ e") for line in read_lines(data / "train.en")]),
        "MODEL": toy_model("sdpe"),
        "PRETRAINED": checkpoint("mbart50"),
    }

    @cache
    def run(text):
        settings = {name: files.get(value, value) if isinstance(value, str) else value for name, value in eval(text)}
        seen = []

        def watch(self, args, state, control, model, train_dataloader, **kwargs):
            loading = ("num_workers", "prefetch_factor", "persistent_workers", "multiprocessing_context")
            seen.append([str(getattr(train_dataloader, name)).partition(" at ")[0] for name in loading])
            seen.append(sorted(path.name for path in (scratch / "out").rglob("checkpoint-*")))
            seen.append([self.is_hidden, transformers.logging.get_verbosity(), model.is_gradient_checkpointing])
            seen.append(torch.are_deterministic_algorithms_enabled())

        verbosity = transformers.logging.get_verbosity()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(TrainingReport, "on_step_begin", watch, raising=False)
            try:
                record = hf_bpeatt.train(data, "de", "en", scratch / "out", **settings)
                saved = sorted([*scratch.glob("out/*.safetensors"), scratch / "out/translations/validation.txt"])
                saved.append(scratch / "out/generation_config.json")
                seen.append(len(load_any_tokenizer(scratch / "out").segment(["日本語の本"]).words))
                seen += [hashlib.sha256(path.read_bytes()).hexdigest() for path in saved]
            finally:
                shutil.rmtree(scratch / "out", ignore_errors=True)
                transformers.logging.set_verbosity(verbosity)
                torch.use_deterministic_algorithms(False)
        timed = ("runtime", "second", "seconds")
        logs = [{key: value for key, value in entry.items() if not key.endswith(timed)} for entry in record["history"]]
        return seen, logs, record["scores"]

    return lambda settings: run(repr(sorted(settings.items())))


@pytest.mark.slow
@pytest.mark.parametrize("name", OURS)
def test_each_of_ours_changes_a_run_or_is_refused(outcome, name):
    has_acted, (value, needs) = False, value_and_needs(OURS[name])
    for kind, own in KINDS.items():
        before = toy(**SHARED | own | needs, generation_max_length=4)  # An untrained model never stops by itself.
        if name == "merges":
            before.pop("vocab_size", None)
        try:
            unchanged = outcome(before) if "lora" in needs else None
            changed = outcome(before | {name: value})
        except ValueError as error:
            assert any(word in str(error).replace("-", "_") for word in (name, *needs, "__method")), kind
            continue
        unchanged = unchanged or outcome(before)
        has_acted |= changed != unchanged
        was_so_anyway = Draft.of(Inputs(), {k: v for k, v in before.items() if k != "init_from"}).plan.chosen
        if name == "dictionary_breaks" and kind in ("sgmr", "fine-tuning", "pretrained"):
            continue  # SGMR does not show its words, and a starting tokenizer has this off already.
        assert changed != unchanged or was_so_anyway.get(name) == value, kind
    assert has_acted


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(STOCK.keys() & all_settings().keys()))
def test_each_of_transformers_changes_a_run(outcome, name):
    value, needs = value_and_needs(STOCK[name])
    # The shared settings are refused where there is no evaluation or no log.
    settings = {"method": "bpe"} | ({} if value == "no" else SHARED | {"generation_max_length": 12}) | needs
    assert outcome(toy(**settings | {name: value})) != outcome(toy(**settings))


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"text": ["more.txt"]}, "text"),
        ({"method": "bpe", "segmenter_steps": 9}, "segmenter_steps"),
        ({"method": "bpe", "bpe_dropout": 0.1}, "bpe_dropout"),
        ({"method": "sgmr", "sample_source": True}, "sample_source"),
        ({"tokenizer": "wdpe-mass"}, "segmenter_"),
        ({"eval_strategy": "no", "patience": 2}, "patience"),
    ],
)
def test_a_refusal_comes_before_any_work(toy_model, tmp_path, settings, name):
    settings = toy(**settings)
    if "tokenizer" in settings:
        settings["tokenizer"] = toy_model(settings["tokenizer"])
    with pytest.raises(ValueError, match=f"{name}.* would have no effect"):
        hf_bpeatt.train("no such corpus", "de", "en", tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("settings", [{"learning_rate": 1}, {"segmenter_steps": 9}, {"max_words": 9}, {"beam": 2}])
def test_learning_a_tokenizer_refuses_the_rest(demo, settings):
    with pytest.raises(ValueError, match=f"{min(settings)} would have no effect"):
        hf_bpeatt.learn_tokenizer(demo["test"], **settings)


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        ("cosine", {"cycles": 2}),
        ("polynomial", {"power": "two"}),
        ("inverse_sqrt", {"timescale": 0}),
        ("warmup_stable_decay", None),
    ],
)
def test_bad_keywords_of_a_schedule_are_refused_before_any_work(tmp_path, kind, keywords):
    schedule = {"lr_scheduler_type": kind, "lr_scheduler_kwargs": keywords}
    with pytest.raises(ValueError, match=f"lr_scheduler_kwargs do not suit {kind}"):
        hf_bpeatt.train(tmp_path / "absent", "de", "en", tmp_path / "out", **toy(**schedule))
