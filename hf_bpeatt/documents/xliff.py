"""XLIFF 1 and 2. Units with no translation get one, marked as needing review."""

import copy
from collections.abc import Iterator

from lxml import etree

from ..data.markup import XML_LANGUAGE, Element, inherited, name_of, parse
from ..data.memories import xliff_languages
from ..files import check_size
from ..languages import is_other_language, language_of
from .segments import LARGEST_DOCUMENT, Job, Mark, Segment

_CONTAINERS = ("g", "pc", "mrk")
# Empty elements, or ones that hold the original's codes, which still come in pairs.
_ROLES = dict.fromkeys(["bpt", "bx", "sc", "sm"], "opening") | dict.fromkeys(["ept", "ex", "ec", "em"], "closing")


def translate_xliff(job: Job) -> bytes:
    check_size(job.path, LARGEST_DOCUMENT)
    tree = parse(job.path)
    if name_of(tree.getroot()) != "xliff":
        raise ValueError(f"{job.path} is XML, but not XLIFF")
    units = [unit for unit in tree.iter("{*}trans-unit", "{*}segment") if _needs_translation(unit)]
    for declared in {xliff_languages(unit) for unit in units}:
        if any(map(is_other_language, declared, job.languages)):
            pairs = (" to ".join(filter(None, languages)) for languages in (declared, job.languages))
            raise ValueError("{} is for {}, but the model translates {}".format(job.path, *pairs))

    language = language_of(job.languages[1])
    sources = [next(unit.iterchildren("{*}seg-source"), unit.find("{*}source")) for unit in units]
    for unit, source, segment in zip(
        units, sources, job.translate([list(_parts(each)) for each in sources]), strict=True
    ):
        if (target := unit.find("{*}target")) is None:
            source.addnext(target := etree.Element(source.tag.replace(name_of(source), "target")))
            previous = source.getprevious()
            # The line break and indentation of the source.
            target.tail, source.tail = source.tail, unit.text if previous is None else previous.tail
        _write(segment, target)
        if name_of(unit) == "segment":
            unit.attrib.update({"state": "translated", "subState": "hf-bpeatt:needs-review"})
            holder, attribute = tree.getroot(), "trgLang"
        else:
            target.set("state", "needs-review-translation")
            holder, attribute = next(unit.iterancestors("{*}file"), tree.getroot()), "target-language"
        if language and not holder.get(attribute):
            holder.set(attribute, str(language))
        if source.get(XML_LANGUAGE) and holder.get(attribute) and not target.get(XML_LANGUAGE):
            target.set(XML_LANGUAGE, holder.get(attribute))
    return etree.tostring(tree, encoding="UTF-8", xml_declaration=True) + b"\n"


def _needs_translation(unit: Element) -> bool:
    source, target = unit.find("{*}source"), unit.find("{*}target")
    if source is None or inherited(unit, "translate") == "no":
        return False
    if target is None or not (len(target) or (target.text or "").strip()):
        return True
    # Many tools fill a new target with the source.
    is_new = target.get("state", unit.get("state")) in ("new", "needs-translation", "initial")
    return is_new and "".join(target.itertext()) == "".join(source.itertext())


def _parts(element: Element) -> Iterator[str | Mark]:
    yield element.text or ""
    for child in element:
        if name_of(child) in _CONTAINERS and child.get("mtype") != "protected" and child.get("translate") != "no":
            yield from [Mark("opening", child), *_parts(child), Mark("closing", child)]
        else:
            yield Mark(_ROLES.get(name_of(child), "alone"), child)  # type: ignore[arg-type]
        yield child.tail or ""


def _write(segment: Segment, target: Element) -> None:
    stack, target.text, target[:] = [target], None, []
    for part in segment:
        parent = stack[-1]
        if isinstance(part, str):
            text = "".join(
                character for character in part if character >= " " or character in "\t\n\r"
            )  # as XML demands
            if len(parent):
                parent[-1].tail = (parent[-1].tail or "") + text
            else:
                parent.text = (parent.text or "") + text
        elif name_of(part.content) not in _CONTAINERS or part.role == "alone":
            parent.append(copy.deepcopy(part.content))
            parent[-1].tail = None
        elif part.role == "opening":
            stack.append(etree.SubElement(parent, part.content.tag, part.content.attrib))
        else:
            stack.pop()
