"""gettext's PO. Empty entries are filled and marked fuzzy, which is how gettext asks for a review."""

import re
from contextlib import suppress

import polib
from babel import UnknownLocaleError
from babel.messages.plurals import get_plural

from ..data.memories import open_po
from ..languages import base_code, is_other_language
from .segments import Job, split_marks, written

# A program fills these in or parses them, so they must survive any model.
_CODES = re.compile(
    r"(?P<closing></\w+>)|(?P<opening><[A-Za-z]\w*(?:\s+\w+=[^<>]*)?>)|<\w+\s*/>|\$?\{[^{}\s]*\}|\t|%%"
    r"|%(?:[0-9]+\$|\(\w+\))?[-+#0']*[0-9*]*(?:\.[0-9*]+)?(?:hh?|ll?|[zjtL])?[diouxXeEfFgGcspr]|%[0-9]+"
)
# `msgfmt -c` wants every one of these fields.
_HEADER = dict.fromkeys(["Project-Id-Version", "PO-Revision-Date", "Last-Translator", "Language-Team"], "")


def translate_po(job: Job) -> bytes:
    catalog = open_po(job.path, job.encoding)
    header, language = catalog.metadata, job.languages[1]
    if is_other_language(header.get("Language"), language):
        raise ValueError(f"{job.path} is a catalogue for {header['Language']}, but the model writes {language}")
    for name, value in _HEADER.items():
        header.setdefault(name, value)
    header["Language"] = header.get("Language") or base_code(language)
    header |= {"MIME-Version": "1.0", "Content-Type": "text/plain; charset=UTF-8", "Content-Transfer-Encoding": "8bit"}
    entries = [entry for entry in catalog if not entry.obsolete]
    forms = _plural_forms(header) if any(entry.msgid_plural for entry in entries) else 1

    wanted = []
    for entry in entries:
        if entry.msgid_plural:
            missing = [form for form in range(forms) if not entry.msgstr_plural.get(form)]
            wanted += [(entry, form, entry.msgid_plural if form or forms == 1 else entry.msgid) for form in missing]
            for form in [form for form, text in entry.msgstr_plural.items() if form >= forms and not text]:
                del entry.msgstr_plural[form]
        elif not entry.msgstr:
            wanted.append((entry, -1, entry.msgid))
    # A message's own line feeds are layout, so each of its lines is a segment.
    lines = iter(job.translate([split_marks(line, _CODES) for *_, source in wanted for line in source.split("\n")]))
    for entry, form, source in wanted:
        _fill(entry, form, "\n".join(written(next(lines)) for _ in source.split("\n")))
    return str(catalog).encode()


def _fill(entry: polib.POEntry, form: int, text: str) -> None:
    if form < 0:
        entry.msgstr = text
    else:
        entry.msgstr_plural[form] = text
    if "fuzzy" not in entry.flags:
        entry.flags.insert(0, "fuzzy")


def _plural_forms(header: dict[str, str]) -> int:
    """A template leaves them open. A language that Babel lacks gets English's two."""
    if not re.search(r"nplurals\s*=\s*[0-9]", header.get("Plural-Forms", "")):
        header["Plural-Forms"] = get_plural("en").plural_forms
        with suppress(UnknownLocaleError, ValueError, TypeError):
            header["Plural-Forms"] = get_plural(header["Language"]).plural_forms
    return int(re.findall(r"nplurals\s*=\s*([0-9]+)", header["Plural-Forms"])[0])
