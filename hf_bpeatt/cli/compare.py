"""Train several methods alike, and report which is best and whether the difference is real.

bpeatt compare --data corpus/ --src en --tgt de --methods bpe,bpeatt,wdpe-mass --seeds 3 --output-dir out"""

from pathlib import Path

from .options import Parser
from .training_options import add_data_options, add_more_data_options, add_settings, inputs_of, parse


def main(parser: Parser, arguments: list[str]) -> None:
    add_data_options(parser).add_argument("--init-from", metavar="MODEL", help="fine-tune it; it gets a row too")
    add_more_data_options(parser)
    parser.add_argument(
        "--methods", metavar="M,M,...", help="the first is the baseline; M:NAME=VALUE changes a setting"
    )
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="runs of each method (1)")
    parser.add_argument("--vary", metavar="NAME=A,B,...", help="train each method with each value of a setting")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="runs at a time (1)")
    parser.add_argument(
        "--significance", choices=["bootstrap", "sign"], default="bootstrap", help="the test behind the marks"
    )
    add_settings(parser, left_out=["method", "push_to_hub"])
    options, given = parse(parser, arguments)
    if not options.methods:
        parser.error("--methods is required")
    if min(options.seeds, options.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1")
    if misplaced := given.keys() & {"method", "push_to_hub"}:
        parser.error(f"{min(misplaced)} belongs to `bpeatt train`")

    from ..comparison.report import REPORT, protect_report, write_report
    from ..comparison.results import Trained, collect_results
    from ..comparison.systems import parse_systems, train_systems, untouched
    from ..comparison.tables import as_markdown
    from ..runs.planning import Job
    from ..storage import locked

    names, sweep = [name.strip() for name in options.methods.split(",")], None
    if options.vary:
        setting, _, values = options.vary.partition("=")
        varied = {name: [f"{name}:{setting}={value}" for value in values.split(",")] for name in names}
        sweep = {"setting": setting, "values": values.split(","), "systems": varied}
        names = [name for group in varied.values() for name in group]
    inputs, root = inputs_of(parser, options), Path(options.output_dir)
    first_seed = given.get("seed", 1)
    systems, seeds = (
        parse_systems(names, inputs, given, sweep is not None),
        range(first_seed, first_seed + options.seeds),
    )
    if inputs.init_from:
        systems.append(untouched(systems[0], first_seed))
    with locked(root):
        protect_report(root)
        corpus = Job.of(systems[0].inputs, systems[0].settings).corpus
        train_systems(systems, seeds, root, options.jobs, options.overwrite)
        trained = {system.name: Trained([system.folder(root, seed) for seed in seeds]) for system in systems}
        results = collect_results(trained, corpus, inputs.tgt, options.significance) | {"sweep": sweep}
        write_report(results, root)
    print(f"\n{as_markdown(results)}\nThe report is {root / REPORT}")
