"""What a file that GDAL reads says about the classes of its bands."""

from collections import Counter
from collections.abc import Hashable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import rasterio.shutil
from rasterio.io import DatasetReader, MemoryFile

from sdmkit.core.legends import legend_text

#: GDAL's numbers for the type of text, and for the uses of an attribute table's columns.
TEXT, NAME, LOWEST, HIGHEST, VALUE = "2", "2", "3", "4", "5"
#: A palette with more colours shades a quantity, such as tree cover from 0 to 100%.
MOST_COLOURS = 64


def class_attrs(dataset: DatasetReader) -> list[dict[Hashable, object]]:
    """For each band, ``categorical`` and any ``legend``, if it holds classes."""
    # rasterio gives no access to class names or attribute tables, but a VRT of the file has them.
    with MemoryFile(ext="vrt") as description:
        rasterio.shutil.copy(dataset, description.name, driver="VRT")
        root = ElementTree.fromstring(description.read().decode(errors="replace"))
    return [_band_attrs(band) for band in root.findall("VRTRasterBand")]


def _band_attrs(band: Element) -> dict[Hashable, object]:
    names = [name.text or "" for name in band.findall("CategoryNames/Category")]
    if any(names):
        return {"categorical": 1, "legend": legend_text(range(len(names)), names)}
    table = band.find("GDALRasterAttributeTable")
    attrs = {} if table is None else _table_attrs(table)
    return attrs or ({"categorical": 1} if _has_few_colours(band) else {})


def _table_attrs(table: Element) -> dict[Hashable, object]:
    """A table describes classes if it has text. ArcGIS counts the cells of any whole numbers."""
    fields = table.findall("FieldDefn")
    rows = [[(cell.text or "").strip() for cell in row] for row in table.findall("Row")]
    columns = dict(zip(fields, zip(*rows, strict=True), strict=False))
    texts = [field for field in columns if field.findtext("Type") == TEXT and any(columns[field])]
    uses = {field.findtext("Usage"): field for field in reversed(columns)}
    has_ranges = LOWEST in uses and columns[uses[LOWEST]] != columns[uses.get(HIGHEST, fields[0])]
    if not texts or has_ranges:
        return {}
    called_value = [field for field in columns if field.findtext("Name", "").lower() == "value"]
    code_fields = [uses[use] for use in (VALUE, LOWEST) if use in uses] + called_value
    if code_fields:
        codes = [float(code) for code in columns[code_fields[0]]]
    else:
        first, step = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
        codes = [first + row * step for row in range(len(rows))]
    # The column of names comes first. A column of broader groups would not tell classes apart.
    for field in sorted(texts, key=lambda field: field.findtext("Usage") != NAME):
        labels = [label for label in columns[field] if label]
        if len(set(labels)) > len(labels) / 2:
            return {"categorical": 1, "legend": legend_text(codes, columns[field])}
    return {"categorical": 1}


def _has_few_colours(band: Element) -> bool:
    entries = band.findall("ColorTable/Entry")
    colours = Counter(tuple(entry.get(f"c{i}") for i in (1, 2, 3)) for entry in entries)
    has_colour = any(len(set(colour)) > 1 for colour in colours)  # GDAL makes up tables of greys
    # One colour fills the entries that are not in use.
    return has_colour and len(entries) - max(colours.values()) <= MOST_COLOURS
