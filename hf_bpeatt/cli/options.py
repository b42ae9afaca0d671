"""The parser, and the options of the commands that filter lines."""

import argparse
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from ..files import check_line_lengths, open_output, read_line_blocks, refuse_same_file
from ..progress import progress_bar

_LINES_PER_BLOCK = 10_000


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, **options: Any) -> None:
        formatter = partial(argparse.RawDescriptionHelpFormatter, max_help_position=34)
        super().__init__(prog, allow_abbrev=False, formatter_class=formatter, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}; see `{self.prog} --help`\n")


def add_encoding(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--encoding", default="utf-8", metavar="NAME", help="of the files that are not UTF-8")


def add_filter_options(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder or a Hub id")
    parser.add_argument("-i", "--input", metavar="FILE", help="default: standard input")
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    parser.add_argument("--merges", type=int, metavar="N", help="apply only the first N merges")
    parser.add_argument("--candidates", type=int, metavar="N", help="candidates for each rare word; 0 turns fusion off")
    add_encoding(parser)


def tokenizer_changes(options: argparse.Namespace) -> dict[str, int]:
    changes = {"num_merges": options.merges, "num_candidates": options.candidates}
    return {name: value for name, value in changes.items() if value is not None}


def protect_inputs(options: argparse.Namespace, other: str | None) -> None:
    """Refuse an output that is a file of the model, or the command's `other` input."""
    from ..publishing.contents import saved_files

    for path in (other, *saved_files(Path(options.model))):
        refuse_same_file(path, options.output)


def filter_lines(
    options: argparse.Namespace,
    description: str,
    convert: Callable[[list[str], int, Callable[[int], object]], Iterable[str]],
    check_end: Callable[[int], object] = int,
) -> None:
    """Write `convert(lines, lines before them, advance)` for each block of input, as soon as it arrives."""
    source, target = (None if path == "-" else path for path in (options.input, options.output))
    refuse_same_file(source, target)
    is_typed = source is None and sys.stdin.isatty()
    at_terminal = is_typed or (target is None and sys.stdout.isatty())
    blocks = ([line.rstrip("\n")] for line in sys.stdin) if is_typed else read_line_blocks(source, options.encoding)
    done = 0
    with open_output(target) as output, progress_bar(description, unit=" lines", disable=at_terminal) as bar:
        for block in blocks:
            check_line_lengths(block, done + 1, source or "standard input")
            for start in range(0, len(block), _LINES_PER_BLOCK):
                lines = block[start : start + _LINES_PER_BLOCK]
                output.writelines(line + "\n" for line in convert(lines, done, bar.update))
                output.flush()
                done += len(lines)
        check_end(done)
