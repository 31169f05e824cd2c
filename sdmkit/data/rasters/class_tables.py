"""What a file that GDAL reads says about the classes of its bands."""

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import rasterio.shutil
from rasterio.io import DatasetReader, MemoryFile

from sdmkit.core.legends import category_text, legend_text
from sdmkit.data.rasters.classes import MANY_CODES, ClassList

#: GDAL's numbers for the type of text, and for the uses of an attribute table's columns.
TEXT, NAME, LOWEST, HIGHEST, VALUE = "2", "2", "3", "4", "5"
RED_GREEN_BLUE = "6", "7", "8"
_HEX_COLOUR = re.compile(r"#[0-9a-f]{6,8}", re.IGNORECASE)

type Colour = tuple[int, ...]


def class_lists(dataset: DatasetReader) -> list[ClassList | None]:
    """For each band, what may describe its classes."""
    # rasterio gives no access to class names or attribute tables, but a VRT of the file has them.
    with MemoryFile(ext="vrt") as description:
        rasterio.shutil.copy(dataset, description.name, driver="VRT")
        root = ElementTree.fromstring(description.read().decode(errors="replace"))
    return [
        _class_list(band, dataset.tags(index).get("LAYER_TYPE"))
        for index, band in enumerate(root.findall("VRTRasterBand"), start=1)
    ]


def _class_list(band: Element, layer_type: str | None) -> ClassList | None:
    names = [(name.text or "").strip() for name in band.findall("CategoryNames/Category")]
    if any(names):
        return _named_list(range(len(names)), names)
    table = band.find("GDALRasterAttributeTable")
    codes, labels, colours = ([], [], {}) if table is None else _read_table(table)
    if labels:
        return _named_list(codes, labels)
    colours = colours or _palette(band)
    if layer_type == "athematic" or _is_ramp(colours):
        return None
    if layer_type == "thematic":
        return ClassList("a thematic type")
    if 0 < len(colours) <= MANY_CODES:
        # Black is both a class's colour and the filling of a palette, and is often at 0.
        return ClassList("colours", tuple({0, *colours}))
    if codes and table is not None and table.get("tableType") != "athematic":
        return ClassList("counts", tuple(codes))
    return None


def _read_table(table: Element) -> tuple[list[float], Sequence[str], dict[float, Colour]]:
    """The codes of an attribute table, with their labels and their colours if it has any."""
    fields = table.findall("FieldDefn")
    rows = [[(cell.text or "").strip() for cell in row] for row in table.findall("Row")]
    columns = dict(zip(fields, zip(*rows, strict=True), strict=False))
    uses = {field.findtext("Usage"): field for field in reversed(columns)}
    if LOWEST in uses and columns[uses[LOWEST]] != columns[uses.get(HIGHEST, fields[0])]:
        return [], [], {}  # its rows are ranges of a quantity
    called_value = [field for field in columns if field.findtext("Name", "").lower() == "value"]
    code_fields = [uses[use] for use in (VALUE, LOWEST) if use in uses] + called_value
    if code_fields:
        codes = [float(code) for code in columns[code_fields[0]]]
    else:
        first, step = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
        codes = [first + row * step for row in range(len(rows))]
    colours: dict[float, Colour] = {}
    if all(use in uses for use in RED_GREEN_BLUE):
        shades = np.array([columns[uses[use]] for use in RED_GREEN_BLUE], float).T
        shades *= 255 if shades.max() <= 1 else 1
        colours = dict(zip(codes, map(tuple, shades.astype(int).tolist()), strict=True))
    texts = []
    for field in sorted(columns, key=lambda field: field.findtext("Usage") != NAME):
        cells = columns[field]
        if all(map(_HEX_COLOUR.fullmatch, cells)):
            in_bytes = (tuple(bytes.fromhex(cell[1:7])) for cell in cells)
            colours = dict(zip(codes, in_bytes, strict=True))
        elif field.findtext("Type") == TEXT and any(cells):
            texts.append(cells)
    # A column of broader groups would not tell classes apart, so it comes last.
    return codes, max(texts, key=_tells_apart, default=()), colours


def _tells_apart(labels: Sequence[str]) -> bool:
    given = [label for label in labels if label]
    return len(set(given)) > len(given) / 2


def _named_list(codes: Sequence[float], labels: Sequence[str]) -> ClassList:
    named = {code: label for code, label in zip(codes, labels, strict=True) if label}
    legend = legend_text(codes, labels) if _tells_apart(labels) else None
    # Labels such as "Class 37" and "Tree cover = 37%" are one text around each row's own number.
    parts = [label.partition(category_text(code)) for code, label in named.items()]
    texts = Counter((before, after) for before, number, after in parts if number)
    for (before, after), count in texts.most_common(1):
        if count > max(len(named) / 2, 1):
            has_unit = any(sign.isalpha() or sign in "%°" for sign in after)
            if has_unit or (not before and count > MANY_CODES):
                return ClassList("counts", (), legend)  # no class is listed
            return ClassList("numbered names", tuple(named), legend)
    return ClassList("names", tuple(named), legend)


def _palette(band: Element) -> dict[float, Colour]:
    """The colours of the entries that are in use."""
    entries = band.findall("ColorTable/Entry")
    colours = [tuple(int(entry.get(f"c{i}", 0)) for i in (1, 2, 3)) for entry in entries]
    if all(len(set(colour)) == 1 for colour in colours):  # GDAL makes up tables of greys
        return {}
    filling, count = Counter(colours).most_common(1)[0]
    return {code: colour for code, colour in enumerate(colours) if colour != filling or count == 1}


def _is_ramp(colours: dict[float, Colour]) -> bool:
    """The shades of a quantity change steadily from one number to the next."""
    codes = sorted(colours)
    if len(codes) < 6 or np.median(np.diff(codes)) > 1:
        return False
    steps = np.diff([colours[code] for code in codes], axis=0)
    turns_back = (steps[1:] * steps[:-1]).sum(axis=1) < 0
    return bool(turns_back.mean() <= 0.2)
