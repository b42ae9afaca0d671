"""The formats by name. Each one's libraries are imported only when a file of it is met."""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.lines import suffix

if TYPE_CHECKING:
    from .segments import Job

TEXT = "text"
# Each format's module, and the endings that choose it.
_FORMATS = {
    "srt": ("subtitles", ".srt"),
    "vtt": ("subtitles", ".vtt"),
    "po": ("po", ".po", ".pot"),
    "xliff": ("xliff", ".xlf", ".xliff"),
    "html": ("html", ".html", ".htm", ".xhtml"),
    "markdown": ("markdown", ".md", ".markdown"),
    "csv": ("tables", ".csv"),
    "tsv": ("tables", ".tsv"),
    "xlsx": ("tables", ".xlsx"),
    "jsonl": ("tables", ".jsonl", ".ndjson"),
}
FORMATS = (TEXT, *_FORMATS)
_MAY_HOLD_A_FORMAT = {".json", ".xml", ".sdlxliff", ".mqxliff"}
# Translating these line by line would destroy them.
_UNSUPPORTED = _MAY_HOLD_A_FORMAT | {
    ".docx", ".doc", ".odt", ".ods", ".odp", ".xls", ".xlsm", ".pptx", ".ppt", ".pdf", ".rtf", ".epub", ".zip",
    ".tmx", ".tbx", ".sgm", ".parquet", ".ass", ".ssa", ".sbv", ".ttml", ".dfxp",
    ".yml", ".yaml", ".toml", ".ini", ".properties", ".strings", ".stringsdict", ".xcstrings", ".resx", ".ftl",
    ".rst", ".tex", ".adoc", ".mdx", ".ipynb", ".svg",
}  # fmt: skip


def format_of(path: str | Path | None, named: str | None, column: str | None) -> str:
    """The format that the user named, or else the one that the file's ending means."""
    ending = suffix(Path(path or "none"))
    found = named or _meant_by(ending)
    if found not in FORMATS or (not named and ending in _UNSUPPORTED):
        raise ValueError(f"cannot translate {named or ending} files; --format takes {', '.join(FORMATS)}")
    is_table = found != TEXT and _FORMATS[found][0] == "tables"
    if is_table and column is None:
        raise ValueError(f"{path} is a table, so name the column with --column; or pass --format text")
    if column is not None and not is_table:
        raise ValueError("--column is for a table; name its kind with --format csv, tsv, xlsx or jsonl")
    return found


def refuse_conversion(name: str, output: str | Path | None) -> None:
    ending = suffix(Path(output or "none"))
    if name != TEXT and (_meant_by(ending) not in (name, TEXT) or ending in _UNSUPPORTED - _MAY_HOLD_A_FORMAT):
        raise ValueError(f"a document keeps its format, so {output} would hold {name}; end it in {_FORMATS[name][1]}")
    if name == "xlsx" and output is None and sys.stdout.isatty():
        raise ValueError("a terminal cannot show an xlsx file; name one to write with -o")


def _meant_by(ending: str) -> str:
    return next((name for name, (_, *endings) in _FORMATS.items() if ending in endings), TEXT)


def translate_document(name: str, job: "Job") -> bytes:
    return getattr(import_module(f"{__package__}.{_FORMATS[name][0]}"), f"translate_{name}")(job)
