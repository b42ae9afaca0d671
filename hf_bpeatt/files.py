"""Reading lines as people save them, and writing so that a failure leaves nothing half-written."""

import errno
import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import webencodings

_BLOCK_BYTES = 1 << 20
LONGEST_LINE = 1_000_000  # characters
MAX_LINE_CHARACTERS = 100_000  # of a line to translate
# Text compresses about fourfold. A file that expands so many times, and past so many bytes, is no corpus.
_MOST_EXPANSION, _ALWAYS_ALLOWED = 200, 100 * 10**6


def check_ratio(path: str | Path, expanded_bytes: int) -> None:
    if expanded_bytes > max(_ALWAYS_ALLOWED, _MOST_EXPANSION * os.path.getsize(path)):
        raise ValueError(
            f"{path} expands to over {_MOST_EXPANSION} times its size, the limit; unpack it if you trust it"
        )


def check_size(path: Path, most_bytes: int) -> None:
    if path.stat().st_size > most_bytes:
        raise ValueError(f"{path} is over {most_bytes // 10**6:,} MB, the limit for its format; split it")


class _LimitedGzip(gzip.GzipFile):
    def read(self, size: int | None = -1) -> bytes:
        check_ratio(self.name, self.tell())
        return super().read(_BLOCK_BYTES if size is None or size < 0 else size)

    read1 = read


@contextmanager
def open_bytes(path: str | Path | None) -> Iterator[Any]:
    """A file, unpacked if its name ends in .gz, or standard input."""
    opener: Callable = _LimitedGzip if str(path).lower().endswith(".gz") else open
    try:
        with nullcontext(sys.stdin.buffer) if path is None else opener(path, "rb") as stream:
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is not a complete gzip file ({error}); fetch or compress it again") from None


def _decoded(path: str | Path | None, encoding: str) -> Iterator[str]:
    """A byte-order mark overrides `encoding`. So does valid UTF-8, since one option serves all of a command's files."""
    name, lines_read = path or "standard input", 0
    if (codec := webencodings.lookup(encoding)) is None:
        raise ValueError(f"unknown encoding {encoding!r}; try utf-8, utf-16, windows-1252 or shift_jis")
    if codec.name not in ("utf-8", "iso-2022-jp") and path and os.path.isfile(path):
        with suppress(ValueError):
            encoding = "utf-8" if all("\0" not in text for text in _decoded(path, "utf-8")) else encoding
    with open_bytes(path) as stream:
        first = stream.read1(_BLOCK_BYTES)
        if not webencodings.decode(first[:2], encoding)[1].name.startswith("utf-16"):
            _refuse_utf16(first, name)
        blocks = chain([first], iter(partial(stream.read1, _BLOCK_BYTES), b""))
        try:
            for text in webencodings.iter_decode(blocks, encoding, "strict")[0]:
                lines_read += text.count("\n")
                yield text
        except UnicodeDecodeError as error:
            line = lines_read + error.object.count(b"\n", 0, error.start) + 1
            raise ValueError(
                f"{name}, line {line}: byte 0x{error.object[error.start]:02X} is not valid {error.encoding}; "
                "save the file as UTF-8 or name its encoding with --encoding"
            ) from None


def _refuse_utf16(block: bytes, name: object) -> None:
    """In many scripts it is valid UTF-8 too, with NUL bytes only in its spaces and line ends."""
    even, odd = block[::2].count(0), block[1::2].count(0)
    if even + odd > max(2, len(block) // 50) or (even + odd and block.count(b"\n") == even + odd):
        order = "be" if even > odd else "le"
        raise ValueError(f"{name} is full of NUL bytes; if it is UTF-16, pass --encoding utf-16{order}")


def read_text(path: str | Path | None, encoding: str, most_characters: int) -> str:
    """A whole file, with its own line ends."""
    parts, size = [], 0
    for text in _decoded(path, encoding):
        parts.append(text)
        if (size := size + len(text)) > most_characters:
            raise ValueError(f"{path} is over {most_characters // 10**6:,} MB, the limit for its format; split it")
    return "".join(parts)


def read_line_blocks(path: str | Path | None, encoding: str = "utf-8") -> Iterator[list[str]]:
    """The lines of a file, or of standard input, in blocks of as many as have arrived.

    Only a line feed ends a line, so U+2028 and the like never shift an alignment. The exception is a file with no line
    feed before its end, whose carriage returns are old Macintosh line ends.
    """
    rest, ending, lines_read = "", "", 0
    for text in _decoded(path, encoding):
        rest += text
        if not ending:
            first, feed, after = rest.partition("\n")
            if feed and (after.strip() or "\r" not in first.rstrip("\r")):
                ending = "\n"
            elif len(rest) > LONGEST_LINE and "\r" in first:
                ending = "\r"
        *lines, rest = rest.split(ending) if ending else [rest]
        if (longest := max([*lines, rest], key=len)) and len(longest) > LONGEST_LINE:
            number = lines_read + [*lines, rest].index(longest) + 1
            raise ValueError(
                f"{path or 'standard input'}, line {number}: it is longer than the limit of {LONGEST_LINE:,} "
                "characters; put each sentence on a line of its own"
            )
        if lines:
            lines_read += len(lines)
            yield [line.rstrip("\r") for line in lines]
    if last := rest if ending == "\n" else rest.rstrip("\n"):
        yield [last.rstrip("\r")] if ending == "\n" else last.removesuffix("\r").split("\r")


def read_lines(path: str | Path | None, encoding: str = "utf-8") -> Iterator[str]:
    return chain.from_iterable(read_line_blocks(path, encoding))


def check_line_lengths(lines: Sequence[str], first_number: int = 1, origin: str = "the input") -> None:
    for number, line in enumerate(lines, start=first_number):
        if len(line) > MAX_LINE_CHARACTERS:
            raise ValueError(
                f"{origin}, line {number}: it has {len(line):,} characters and the limit is {MAX_LINE_CHARACTERS:,}; "
                "put each paragraph on a line of its own"
            )


def refuse_same_file(source: str | Path | None, target: str | Path | None) -> None:
    if source and target and os.path.isfile(target) and os.path.samefile(source, target):
        raise ValueError(f"{target} is an input too, and would be lost; choose another output file")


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
            if path.is_file():
                shutil.copymode(path, draft)  # A private file stays private.
            os.replace(draft, path)


@contextmanager
def open_output_bytes(path: str | Path) -> Iterator[Any]:
    """A file that appears only when it is complete, compressed if its name ends in .gz."""
    is_device = os.path.exists(path) and not os.path.isfile(path)  # Such as /dev/null, which must not be replaced.
    opener: Callable = gzip.open if str(path).lower().endswith(".gz") else open
    with writing(path), nullcontext(path) if is_device else staged(path) as draft, opener(draft, "wb") as file:
        yield file


@contextmanager
def open_output(path: str | Path | None) -> Iterator[IO[str]]:
    """The same for UTF-8 text, or standard output."""
    if path is None:
        with writing("standard output"):
            yield sys.stdout
        return
    with open_output_bytes(path) as binary, io.TextIOWrapper(binary, "utf-8", newline="\n") as file:
        yield file
