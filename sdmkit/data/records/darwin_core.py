"""The layout of a Darwin Core archive's occurrences, as its meta.xml describes it."""

import posixpath
from dataclasses import dataclass
from xml.etree import ElementTree

from sdmkit.data.records.headers import MAX_COLUMNS
from sdmkit.data.records.text_layout import Layout

MAX_META_BYTES = 4 << 20


@dataclass(frozen=True)
class Part:
    """The core of an archive, or an extension. ``link`` is the place of its id or coreid."""

    files: list[str]
    layout: Layout
    defaults: dict[str, str]
    link: int | None


def occurrence_parts(meta: bytes) -> tuple[Part, Part | None]:
    """The occurrences, and the core that they extend if they are not the core themselves."""
    if len(meta) > MAX_META_BYTES or b"<!ENTITY" in meta:
        raise ValueError(f"Expected a meta.xml under {MAX_META_BYTES >> 20} MB, with no entities.")
    try:
        root = ElementTree.fromstring(meta)
    except ElementTree.ParseError as error:
        raise ValueError(f"Expected XML in meta.xml ({error}). Download it again.") from error
    core = root.find("{*}core")
    for element in [*root.findall("{*}core"), *root.findall("{*}extension")]:
        if _last_word(element.get("rowType", "")) in ("Occurrence", "SimpleDarwinRecord"):
            return _part(element), None if core is None or element is core else _part(core)
    raise ValueError(
        "Expected occurrences in the Darwin Core archive, found none in meta.xml. "
        "It may be a checklist."
    )


def _part(element: ElementTree.Element) -> Part:
    fields = [(_last_word(field.get("term", "")), field) for field in element.findall("{*}field")]
    terms = {int(field.attrib["index"]): term for term, field in fields if "index" in field.attrib}
    links = [*element.findall("{*}id"), *element.findall("{*}coreid")]
    link = int(links[0].get("index", 0)) if links else None
    width = max([*terms, link or 0]) + 1
    files = [(place.text or "").strip() for place in element.findall("{*}files/{*}location")]
    if width > MAX_COLUMNS or not files:
        raise ValueError(f"Expected meta.xml to name a file of at most {MAX_COLUMNS:,} columns.")
    # Where meta.xml is silent, these are the defaults of the Darwin Core text guide.
    layout = Layout(
        names=[
            terms.get(place, "id" if place == link else f"Unnamed: {place}")
            for place in range(width)
        ],
        separator=element.get("fieldsTerminatedBy", ",").replace("\\t", "\t"),
        quote=element.get("fieldsEnclosedBy", '"'),
        skip=int(element.get("ignoreHeaderLines", 0)),
        encoding=element.get("encoding", "UTF-8"),
    )
    defaults = {term: field.attrib["default"] for term, field in fields if field.get("default")}
    return Part([posixpath.normpath(file) for file in files], layout, defaults, link)


def _last_word(address: str) -> str:
    return address.rstrip("/").replace("#", "/").rpartition("/")[2]
