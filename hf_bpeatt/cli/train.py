"""Train a translation model on raw parallel text. Rerun the same command to resume.

bpeatt train --data corpus/ --src en --tgt de --minutes 5 --output-dir model"""

from pathlib import Path

from .options import Parser
from .training_options import add_data_options, add_more_data_options, add_settings, add_start_options, inputs_of, parse


def main(parser: Parser, arguments: list[str]) -> None:
    data = add_data_options(parser)
    data.add_argument("--target-segmentation", metavar="FILE", help="@@ text that says how to cut the targets")
    add_more_data_options(parser)
    add_start_options(parser).add_argument("--init-from", metavar="MODEL", help="fine-tune this model")
    add_settings(parser)
    options, given = parse(parser, arguments)

    from ..runs.processes import is_main_process, leave_processes
    from ..runs.run import run
    from ..runs.summary import print_summary

    record, job = run(inputs_of(parser, options), given, options.output_dir, options.overwrite)
    leave_processes()
    if job and is_main_process():
        print_summary(Path(options.output_dir), job.corpus, record)
