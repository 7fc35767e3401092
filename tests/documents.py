"""Builds the smallest PDF, Word and Excel files that their readers take."""

import io
import zipfile
import zlib

SCHEMAS = "http://schemas.openxmlformats.org"
RELATIONS = f"{SCHEMAS}/officeDocument/2006/relationships"
WORDS = b"BT /F 12 Tf 9 50 Td (Platform nine) Tj ET\n"
LOCK = f"/ID[(a)(a)]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>"


def pdf(stream, trailer="", is_packed=False, fields=()):
    """Returns one page. Each of `fields` is the entries of a form's field."""
    content = zlib.compress(stream) if is_packed else stream
    listed = b" ".join(b"%d 0 R" % n for n, _ in enumerate(fields, 6))
    form = b"/AcroForm<</Fields[%s]>>" % listed if fields else b""
    widget = b"%d 0 obj<</Type/Annot/Subtype/Widget/Rect[0 0 90 20]%s>>endobj\n"
    return b"".join(
        [
            b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R%s>>endobj\n" % form,
            b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n",
            b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 100]/Annots[%s]" % listed,
            b"/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>endobj\n",
            b"4 0 obj<</Length %d%s>>stream\n" % (len(content), b"/Filter/FlateDecode" * is_packed),
            content,
            b"\nendstream endobj\n5 0 obj<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>endobj\n",
            *(widget % (n, field.encode()) for n, field in enumerate(fields, 6)),
            b"trailer<</Root 1 0 R%s>>\n" % trailer.encode(),
        ]
    )


def zip_of(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def paragraph(*runs):
    return f"<p>{''.join(f'<r><t>{run}</t></r>' for run in runs)}</p>"


def word(body, name="document", **notes):
    whole = f'<document xmlns="{SCHEMAS}/wordprocessingml/2006/main">{{}}</document>'.format
    return zip_of({f"word/{part}.xml": whole(text) for part, text in {name: body, **notes}.items()})


def excel(hidden="", **sheets):
    """Returns a workbook. A sheet maps places to text, to a number, or to a date's number in a tuple."""

    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        style, number = (1, *value) if isinstance(value, tuple) else (0, value)
        return f'<c r="{place}" s="{style}"><v>{number}</v></c>'

    def links(targets):
        each = (
            f'<Relationship Id="{key}" Type="{RELATIONS}/{kind}" Target="{to}"/>' for key, kind, to in targets
        )
        return f"<Relationships>{''.join(each)}</Relationships>"

    listed = "".join(
        f'<sheet name="{it}" r:id="{it}" state="{"hidden" if it == hidden else "visible"}"/>' for it in sheets
    )
    parts = {
        "_rels/.rels": links([("book", "officeDocument", "xl/workbook.xml")]),
        "xl/workbook.xml": f'<workbook xmlns:r="{RELATIONS}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": links((it, "worksheet", f"worksheets/{it}.xml") for it in sheets),
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>',
    }
    for name, cells in sheets.items():
        rows = "".join(f"<row>{cell(*it)}</row>" for it in cells.items())
        parts[f"xl/worksheets/{name}.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    return zip_of(parts)
