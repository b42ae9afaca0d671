"""Chooses the subcommand, and turns any failure into one line and an exit status."""

import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from ..import_hook import after_importing_transformers
from ..progress import log
from .options import Parser

# Only the chosen module is imported, and it imports what is slow only once it has parsed its options.
COMMANDS = {
    "train": "train a translation model on raw parallel text",
    "translate": "translate text or a document",
    "learn": "learn a tokenizer alone",
    "segment": "show or export a segmentation",
    "score": "BLEU, chrF and significance tests",
    "compare": "train several methods and report which is best",
    "analyze": "the papers' analyses of segmenters and models",
}


def run(arguments: Sequence[str]) -> None:
    listing = "commands:\n" + "".join(f"  {name:11}{summary}\n" for name, summary in COMMANDS.items())
    parser = Parser("bpeatt", description="Translation models that are better at rare words.", epilog=listing)
    parser.add_argument(
        "command", choices=COMMANDS, metavar="COMMAND", help="`bpeatt COMMAND --help` lists its options"
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    name = parser.parse_args(arguments[:1] or ["--help"]).command
    command = import_module(f"{__package__}.{name}")
    command.main(Parser(f"bpeatt {name}", description=command.__doc__), list(arguments[1:]))


def _quieten_transformers() -> None:
    import huggingface_hub
    import transformers

    if not os.environ.get("BPEATT_DEBUG"):
        transformers.logging.set_verbosity_error()  # Its advice is for those who write the calling code.
    shows_downloads = sys.stderr.isatty() and not huggingface_hub.utils.are_progress_bars_disabled()
    transformers.logging.disable_progress_bar()
    if shows_downloads:
        huggingface_hub.utils.enable_progress_bars()


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8", newline="\n")  # type: ignore[union-attr]
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.WARNING)
    after_importing_transformers(_quieten_transformers)
    try:
        run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has all it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt as interrupt:
        print("\nbpeatt: interrupted", *interrupt.args, sep=": ", file=sys.stderr)
        sys.exit(130)
    except (ValueError, OSError, ImportError, FloatingPointError, MemoryError) as error:
        if os.environ.get("BPEATT_DEBUG"):
            raise
        is_about_file = isinstance(error, OSError) and error.filename is not None
        message = f"{error.filename}: {error.strerror}" if is_about_file else str(error)  # type: ignore[union-attr]
        sys.exit("bpeatt: error: " + " ".join(message.split()))
