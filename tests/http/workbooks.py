"""Writes the same small sheet as .xlsx and as .xls. A cell is None, a text, a bool, a number, or one of the classes."""

import io
import struct
import zipfile
from dataclasses import dataclass
from xml.sax.saxutils import escape, quoteattr

FIRST_CUSTOM_FORMAT = 164
SECTOR = 512


@dataclass
class Styled:
    number: float
    code: str


@dataclass
class Formula:
    """With `rows`, it is the sum of its own column from one row to another."""

    result: float | str
    rows: tuple = ()
    function: str = "SUM"  # another only in .xlsx


class Spill:
    """An error, which .xls knows only as #VALUE!."""


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def format_codes(rows):
    return ["General", *sorted({cell.code for row in rows for cell in row if isinstance(cell, Styled)})]


def letter(column):
    return chr(ord("A") + column - 1)


def xlsx_cell(cell, column, codes):
    """The XML after the cell's reference."""
    if isinstance(cell, Formula):
        area = ":".join(f"{letter(column)}{row}" for row in cell.rows)
        formula = f"{cell.function}({area})" if area else "Z1*2"
        kind = "str" if isinstance(cell.result, str) else "n"
        return f't="{kind}"><f>{formula}</f><v>{cell.result}</v>'
    if isinstance(cell, Styled):
        return f's="{codes.index(cell.code)}"><v>{cell.number}</v>'
    if isinstance(cell, str):
        return f't="inlineStr"><is><t>{escape(cell)}</t></is>'
    if isinstance(cell, bool):
        return f't="b"><v>{int(cell)}</v>'
    return 't="e"><v>#SPILL!</v>' if cell is Spill else f"><v>{cell}</v>"


def relations(**targets):
    items = [f'<Relationship Id="{kind}" Type="http://x/{kind}" Target="{to}"/>' for kind, to in targets.items()]
    return f"<Relationships>{''.join(items)}</Relationships>"


def xlsx(rows, merged=(), needs_calculation=False, totalled=None, folder="xl/"):
    """A merged range is (top, left, bottom, right), from 1. `totalled` is the range of a table with a totals row."""
    codes, sheet = format_codes(rows), "<worksheet><sheetData>"
    for row in rows:
        cells = [(letter(i), xlsx_cell(cell, i, codes)) for i, cell in enumerate(row, 1) if cell is not None]
        sheet += "<row>" + "".join(f'<c r="{at}" {xml}</c>' for at, xml in cells) + "</row>"
    sheet += "</sheetData>"
    for top, left, bottom, right in merged:
        sheet += f'<mergeCell ref="{letter(left)}{top}:{letter(right)}{bottom}"/>'
    numbered = list(enumerate(codes, FIRST_CUSTOM_FORMAT))
    formats = "".join(f'<numFmt numFmtId="{i}" formatCode={quoteattr(code)}/>' for i, code in numbered)
    styles = "".join(f'<xf numFmtId="{i}"/>' for i, _ in numbered)
    parts = {
        "book.xml": f'<w><sheet name="Data" id="worksheet"/><calcPr fullCalcOnLoad="{int(needs_calculation)}"/></w>',
        "_rels/book.xml.rels": relations(worksheet="sheets/1.xml", styles="./styles.xml"),
        "styles.xml": f"<s>{formats}<cellXfs>{styles}</cellXfs></s>",
        "sheets/1.xml": sheet + "</worksheet>",
    }
    if totalled:
        parts["sheets/_rels/1.xml.rels"] = relations(table="../table.xml")
        parts["table.xml"] = f'<table ref="{totalled}" totalsRowCount="1"/>'
    members = {folder + name: xml for name, xml in parts.items()}
    return zipped({"_rels/.rels": relations(officeDocument=folder + "book.xml"), **members})


def record(kind, layout, *fields, tail=b""):
    content = struct.pack("<" + layout, *fields) + tail
    return struct.pack("<HH", kind, len(content)) + content


def wide_text(text, length_layout="H"):
    units = text.encode("utf-16le")
    return struct.pack(f"<{length_layout}B", len(units) // 2, 1) + units


def xls_formula(cell, place, needs_calculation):
    column, is_text = place[1], isinstance(cell.result, str)
    tokens = b"\x1e\1\0"
    if cell.rows:
        tokens = struct.pack("<B4H", 0x25, cell.rows[0] - 1, cell.rows[1] - 1, column, column) + b"\x19\x10\0\0"
    result = bytes(6) + b"\xff\xff" if is_text else struct.pack("<d", cell.result)
    formula = record(0x06, "3H8sHIH", *place, 0, result, 2 * needs_calculation, 0, len(tokens), tail=tokens)
    return formula + (record(0x207, "", tail=wide_text(cell.result)) if is_text else b"")


def xls_cell(cell, place, codes, strings, needs_calculation):
    if isinstance(cell, Formula):
        return xls_formula(cell, place, needs_calculation)
    if isinstance(cell, Styled):
        return record(0x203, "3Hd", *place, codes.index(cell.code), cell.number)
    if isinstance(cell, str):
        return record(0xFD, "3HI", *place, 0, strings.index(cell))
    if isinstance(cell, bool) or cell is Spill:
        return record(0x205, "3H2B", *place, 0, *((0x0F, 1) if cell is Spill else (cell, 0)))
    if isinstance(cell, int):
        return record(0x27E, "3Hi", *place, 0, cell << 2 | 2)
    return record(0x203, "3Hd", *place, 0, cell)


def xls_strings(strings):
    """Each text breaks off after its first unit, and goes on in a further record."""
    records = record(0xFC, "II", len(strings), len(strings))
    for text in map(wide_text, strings):
        records += record(0x3C, "", tail=text[:5]) + (record(0x3C, "B", 1, tail=text[5:]) if text[5:] else b"")
    return records


def xls_stream(rows, merged=(), needs_calculation=False):
    """The last row comes first, as it may from a program that filled it first."""
    codes = format_codes(rows)
    strings = sorted({cell for row in rows for cell in row if isinstance(cell, str)})
    begin, end = record(0x809, "HH", 0x600, 5), record(0x0A, "")
    head = begin + xls_strings(strings)
    for i, code in enumerate(codes, FIRST_CUSTOM_FORMAT):
        head += record(0x41E, "H", i, tail=wide_text(code)) + record(0xE0, "HH", 0, i)
    name = wide_text("Data", "B")
    head += record(0x85, "IH", len(head) + 10 + len(name) + len(end), 0, tail=name) + end
    cells = [(cell, (i, k)) for i, row in enumerate(rows) for k, cell in enumerate(row) if cell is not None]
    sheet = b"".join(xls_cell(cell, place, codes, strings, needs_calculation) for cell, place in reversed(cells))
    for top, left, bottom, right in merged:
        sheet += record(0xE5, "5H", 1, top - 1, bottom - 1, left - 1, right - 1)
    return head + begin + sheet + end


def compound_file(name, stream):
    """One sector of its table, one of its directory, and then a stream of at most 63 KiB."""
    free, last = -1, -2

    def entry(name, kind, child, start, length):
        units = name.encode("utf-16le") + bytes(2)
        return struct.pack("<64sHBB3i36xiQ", units, len(units), kind, 1, free, free, child, start, length)

    sectors = max(8, -(-len(stream) // SECTOR))  # a shorter stream would belong in the small sectors
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
    header += struct.pack("<16x5H10x9i", 0x3E, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, last, 0, last, 0, 0)
    table = struct.pack(f"<{sectors + 2}i", -3, last, *range(3, sectors + 2), last)
    directory = entry("Root Entry", 5, 1, last, 0) + entry(name, 2, free, 2, sectors * SECTOR)
    start = header.ljust(SECTOR, b"\xff") + table.ljust(SECTOR, b"\xff") + directory.ljust(SECTOR, b"\0")
    return start + stream.ljust(sectors * SECTOR, b"\0")


def xls(rows, **options):
    return compound_file("Workbook", xls_stream(rows, **options))
