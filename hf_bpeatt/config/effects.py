"""A setting takes effect or is refused. These tables say when each has nothing to act on, and why."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..modeling.configuration_bpeatt import BpeattConfig
from ..segmentation.network import NetworkConfig
from ..segmentation.scheme import COUNT_SEGMENTERS, WORD_SEGMENTERS, Scheme
from .arguments import UNUSED, VARIATIONS, BpeattTrainingArguments
from .plan import Adaptation, Decoding, Plan, SegmenterTraining, Synthesis, VocabularySize
from .resolution import DROPOUTS
from .settings import all_settings, names_in

OPTIONAL_INPUTS = (
    "text",
    "word_counts",
    "target_segmentation",
    "target_text",
    "back_translator",
    "source_text",
    "teacher",
)
_STAGES = ("do_train", "do_eval", "do_predict")  # Off by default, yet a run does all three.


class Rule(NamedTuple):
    """If `applies`, the settings and inputs in `names` have no effect."""

    applies: object
    names: Iterable[str]
    reason: str


def idle_settings(plan: Plan, rules: Iterable[Rule]) -> dict[str, str]:
    """What the user gave in vain, each with the reason."""
    started_with = plan.start.settings if plan.start else {}
    files = {name for name in OPTIONAL_INPUTS if getattr(plan.inputs, name)}

    def asks_for_something(name: str) -> bool:
        value = plan.given[name]
        if name in started_with:
            return value != started_with[name]
        # Turning off what is off anyway is no mistake.
        return name in _STAGES or bool(value) or value != all_settings()[name].default

    asked = files | set(filter(asks_for_something, plan.given))
    return {name: rule.reason for rule in reversed(list(rules)) if rule.applies for name in rule.names if name in asked}


def refuse(idle: Mapping[str, str]) -> None:
    if idle:
        raise ValueError(f"{min(idle)} would have no effect: {idle[min(idle)]}")


def rules_for_a_run(plan: Plan) -> list[Rule]:
    return [
        *_learning_rules(plan, has_pairs=True),
        *_scheme_rules(plan),
        *_model_rules(plan),
        *_schedule_rules(plan),
        *_machinery_rules(plan),
    ]


def rules_for_a_tokenizer(plan: Plan, has_pairs: bool) -> list[Rule]:
    """Its settings for draws and candidates are saved with it, so they need no use yet."""
    of_training = {*names_in(BpeattConfig, BpeattTrainingArguments, Decoding, Adaptation, Synthesis), "co_teaching"} - {
        "seed",
        "use_cpu",
    }
    sizes_vocabulary = not (plan.start or plan.inputs.codes or plan.given.keys() & names_in(VocabularySize))
    return [
        *_learning_rules(plan, has_pairs),
        Rule(True, of_training - {"bf16"}, "it belongs to training a model"),
        Rule(not _new_networks(plan), ["bf16"], "no network is trained"),
        Rule(not sizes_vocabulary, ["preset"], "here it would only size a new vocabulary"),
    ]


def refuse_for_a_reused_segmenter(plan: Plan) -> None:
    """When fine-tuning, only the text shows that the vocabulary stays as it is, and the segmenters with it."""
    unused = [*names_in(NetworkConfig, SegmenterTraining), "text", "word_counts"]
    refuse(idle_settings(plan, [Rule(True, unused, "the segmenter is reused, not trained")]))


def _new_networks(plan: Plan) -> set[str]:
    return set(plan.new_segmenters) - set(COUNT_SEGMENTERS)


def _learning_rules(plan: Plan, has_pairs: bool) -> list[Rule]:
    new, networks = set(plan.new_segmenters), _new_networks(plan)
    has_vocabulary = plan.start or plan.inputs.codes
    is_from_text = not has_pairs and not plan.start  # Then the text gives the vocabulary, or its characters.
    if plan.scheme.learned_segmenters() and not new:
        unused = "the segmenter is reused, not trained"
    else:
        unused = f"{plan.recipe.method} trains no segmenter that uses it; try --method wdpe-mass"
    network_settings = {*names_in(NetworkConfig, SegmenterTraining)} - {"damping"}
    return [
        Rule(has_vocabulary, names_in(VocabularySize), "--tokenizer, --init-from and --codes bring their vocabulary"),
        Rule(not networks, network_settings, unused),
        Rule(not networks - {"dpe"}, ["mask_characters", "segment_masked"], unused),
        Rule(not new & set(WORD_SEGMENTERS) - {"spm"}, ["damping"], unused),
        Rule(not is_from_text and not new - {"dpe"}, ["text"], unused),
        Rule(not is_from_text and not new & set(WORD_SEGMENTERS), ["word_counts"], unused),
        Rule(
            plan.scheme.pretokenized, ["dictionary_breaks", "word_marks"], "pretokenized text is split at spaces only"
        ),
    ]


def _scheme_rules(plan: Plan) -> list[Rule]:
    scheme, has_labels = plan.scheme, plan.inputs.target_segmentation is not None
    sampled = {scheme.source_segmenter} if scheme.sample_source else set()
    if scheme.sample_target and not has_labels:
        sampled.add(scheme.target_segmenter)
    candidates = {scheme.candidate} if scheme.num_candidates else set()
    # A learned segmenter's first candidate is its best one, and only further ones are drawn.
    drawn = sampled | (candidates - {"characters"} - set(WORD_SEGMENTERS if scheme.num_candidates < 2 else ()))
    from_bpe = {"bpe", "bpe-dropout", "forced-dropout"}
    uses_merges = from_bpe & {scheme.source_segmenter, scheme.target_segmenter, *candidates}
    is_random = drawn or (candidates and scheme.rare_probability)
    how = "add --sample-source or --sample-target"
    return [
        Rule(
            has_labels,
            ["sample_target", "copy_slots", "near_words", *VARIATIONS],
            "--target-segmentation fixes the targets",
        ),
        Rule(not drawn & from_bpe, ["bpe_dropout"], f"nothing is drawn from BPE; {how}"),
        Rule(not drawn - from_bpe, ["temperature"], "nothing is drawn from a learned segmenter"),
        Rule(not is_random, ["shared_draws", "draw_warmup"], f"nothing is drawn; {how}"),
        Rule(not sampled, ["draw_frequency"], f"nothing is drawn; {how}"),
        Rule(
            not candidates,
            ["candidate", "rare_frequency", "rare_probability", *["fusion_layers"] * (not scheme.has_hints)],
            "there are no candidates; add --num-candidates 1",
        ),
        Rule(
            not plan.model["fusion_layers"],
            ["num_candidates", "near_words"],
            "the model has no fusion layer to read them",
        ),
        Rule(not uses_merges, ["num_merges"], "neither side is segmented by BPE"),
    ]


def _model_rules(plan: Plan) -> list[Rule]:
    has_fusion = plan.start and plan.start.settings.get("fusion_layers")
    shape = set(names_in(BpeattConfig)) - {*DROPOUTS, *["fusion_layers"] * (not has_fusion)}
    of_training = {*names_in(BpeattConfig, BpeattTrainingArguments, Adaptation, Scheme), "method", "preset"}
    of_any_run = {
        "num_train_epochs",
        "seed",
        "use_cpu",
        "push_to_hub",
        *(name for name in of_training if "hub_" in name),
    }
    return [
        Rule(not plan.trains, {*of_training, *OPTIONAL_INPUTS} - of_any_run, "with 0 epochs the model is only scored"),
        Rule(not plan.inputs.target_text, ["text_ratio"], "add --target-text"),
        Rule(plan.inputs.init_from, shape, "the model of --init-from keeps its shape"),
        Rule(plan.start and plan.start.has_phrases, ["phrases"], "the model of --init-from keeps its phrases"),
        Rule(plan.model.get("dropout") == 0, ["dropout_warmup"], "dropout is 0"),
        Rule(plan.decoding.beam == 1, ["length_penalty"], "a beam of 1 compares no lengths"),
    ]


def _schedule_rules(plan: Plan) -> list[Rule]:
    get = plan.training.get
    of_validation = ["eval_steps", "eval_delay", "patience", "average_checkpoints", "load_best_model_at_end"]
    of_validation += ["metric_for_best_model", "greater_is_better", "generation_num_beams", "generation_max_length"]
    return [
        Rule(get("eval_strategy") == "no", of_validation, "eval_strategy is no, so nothing is validated"),
        *(
            Rule(get(f"{kind}_strategy", "steps") != "steps", [f"{kind}_steps"], f"{kind}_strategy is not steps")
            for kind in ("eval", "save", "logging")
        ),
        Rule(get("max_steps", -1) > 0, ["num_train_epochs"], "max_steps replaces it"),
        Rule(get("lr_scheduler_type") == "constant", ["warmup_steps"], "use lr_scheduler_type constant_with_warmup"),
        Rule(
            get("minutes") or get("lr_scheduler_type") in ("linear", "constant", "constant_with_warmup"),
            ["lr_scheduler_kwargs"],
            "this schedule takes none",
        ),
        Rule(get("muon_factor"), ["optim_args", "optim_target_modules"], "name the optim that takes it"),
    ]


def _machinery_rules(plan: Plan) -> list[Rule]:
    get, stock = plan.training.get, names_in(BpeattTrainingArguments)

    def starting_with(*prefixes: str) -> list[str]:
        return [name for name in stock if name.startswith(prefixes)]

    of_scripts = [*_STAGES, "restore_callback_states_from_checkpoint", "accelerator_config"]
    of_workers = ["dataloader_prefetch_factor", "dataloader_persistent_workers", "dataloader_multiprocessing_context"]
    return [
        Rule(True, [*of_scripts, "fsdp_config"], "it is for your own script with BpeattTrainer"),
        Rule(True, ["resume_from_checkpoint"], "rerun a command to resume it, or start from a model with --init-from"),
        Rule(True, starting_with("per_device_"), UNUSED["per_device_train_batch_size"]),
        Rule(True, ["generation_config"], "set beam and length_penalty"),
        Rule(not get("push_to_hub"), starting_with("hub_"), "add --push-to-hub"),
        Rule(get("report_to") in (None, "none", []), ["run_name"], "it names a run for report_to"),
        Rule("trackio" not in str(get("report_to")), ["project", *starting_with("trackio_")], "it is for trackio"),
        Rule(
            "MASTER_ADDR" not in os.environ,
            [*starting_with("ddp_"), "local_rank", "log_on_each_node", "log_level_replica"],
            "it needs several processes, from `accelerate launch`",
        ),
        Rule(get("use_cpu"), ["dataloader_pin_memory", "torch_empty_cache_steps", "tf32"], "it needs a GPU"),
        Rule(not get("dataloader_num_workers"), of_workers, "dataloader_num_workers is 0"),
        Rule(
            not (get("gradient_checkpointing") or get("activation_checkpointing")),
            ["gradient_checkpointing_kwargs", "activation_checkpointing_kwargs"],
            "add --gradient-checkpointing",
        ),
    ]
