"""Reading lines as people save them, and writing so that a failure leaves nothing half-written."""

import errno
import gzip
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import webencodings

_BLOCK_BYTES = 1 << 20


def read_line_blocks(path: str | Path | None, encoding: str = "utf-8") -> Iterator[list[str]]:
    """The lines of a file, or of standard input, in blocks of as many as have arrived.

    Only a line feed ends a line, so U+2028 and the like never shift an alignment. A byte-order mark overrides
    `encoding`.
    """
    name = "standard input" if path is None else path
    if webencodings.lookup(encoding) is None:
        raise ValueError(f"unknown encoding {encoding!r}; try utf-8, utf-16, windows-1252 or shift_jis")
    opener: Callable = gzip.open if str(path).lower().endswith(".gz") else open
    stream: Any
    lines_read = 0
    unfinished: list[str] = []
    with nullcontext(sys.stdin.buffer) if path is None else opener(path, "rb") as stream:
        try:
            texts, _ = webencodings.iter_decode(iter(partial(stream.read1, _BLOCK_BYTES), b""), encoding, "strict")
            for text in texts:
                if lines_read == 0 and text.count("\0") > max(2, len(text) // 4):
                    raise ValueError(f"{name} is full of NUL bytes; if it is UTF-16, pass --encoding utf-16le")
                *lines, rest = text.split("\n")
                if lines:
                    lines[0], unfinished = "".join([*unfinished, lines[0]]), []
                    lines_read += len(lines)
                    yield [line.rstrip("\r") for line in lines]
                unfinished.append(rest)
        except UnicodeDecodeError as error:
            line = lines_read + error.object.count(b"\n", 0, error.start) + 1
            raise ValueError(
                f"{name}, line {line}: byte 0x{error.object[error.start]:02X} is not valid {error.encoding}; "
                "save the file as UTF-8 or name its encoding with --encoding"
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{name} is not a complete gzip file ({error}); fetch or compress it again") from None
    if last := "".join(unfinished):
        # A file with carriage returns and no line feed has old Macintosh line ends.
        yield [last.rstrip("\r")] if lines_read else last.removesuffix("\r").split("\r")


def read_lines(path: str | Path | None, encoding: str = "utf-8") -> Iterator[str]:
    return chain.from_iterable(read_line_blocks(path, encoding))


@contextmanager
def writing(path: str | Path, draft: Path | None = None) -> Iterator[None]:
    """Make a failed write name `path`. A full disk's error names no file, and a draft's name would mean nothing."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, error.strerror, str(path)) from None
        if draft is not None and Path(str(error.filename)).is_relative_to(draft):
            error.filename = str(path / Path(error.filename).relative_to(draft))
        raise


@contextmanager
def staged(path: str | Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` only if the block succeeds. A folder's files move one by one."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path if path.is_dir() else path.parent) as folder:
        draft = Path(folder, path.name)
        with writing(path, draft):
            yield draft
        if path.is_dir() and draft.is_dir():
            for file in [item for item in draft.rglob("*") if item.is_file()]:
                (path / file.relative_to(draft)).parent.mkdir(exist_ok=True)
                os.replace(file, path / file.relative_to(draft))
        else:
            os.replace(draft, path)


@contextmanager
def open_output(path: str | Path | None) -> Iterator[IO[str]]:
    """A UTF-8 text file that appears only when it is complete, or standard output."""
    if path is None:
        with writing("standard output"):
            yield sys.stdout
        return
    is_device = os.path.exists(path) and not os.path.isfile(path)  # Such as /dev/null, which must not be replaced.
    with (
        writing(path),
        nullcontext(path) if is_device else staged(path) as draft,
        open(draft, "w", 1 << 16, "utf-8", newline="\n") as file,
    ):
        yield file
