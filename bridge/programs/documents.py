"""Prints the text of a PDF, of a Word or Excel file, or of a file in an old encoding, as JSON.

It runs as a process of its own, since a stranger's file can exhaust any reader. Each library is loaded only once the
limits hold, and only for its own kind of file.
"""

import contextlib
import csv
import ctypes
import io
import json
import os
import re
import resource
import sys
import threading
import time
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple

MEMORY = 512 << 20
CPU_SECONDS = 5
MOST_PAGES = 300
DAMAGED = "it is damaged or cut short"
WORD_BODY = re.compile(r"word/document\d*\.xml")  # Word for the web may put a number in this name.
WORD_NOTES = ("footnotes", "endnotes", "comments")
# These are what Windows saves in the app's languages, and in Russian. A short list makes for fewer wrong guesses.
ENCODINGS = ("utf-8", "gb18030", "big5hkscs", "cp932", "cp949", "cp1252", "cp1251")
GUESSED = (
    "It is not Unicode, and its encoding is a guess: {}. "
    "If the words look wrong, say so, and ask for the file saved as UTF-8."
)


class Extract(NamedTuple):
    """A file's text and a remark. With no text, the remark says why. With neither, the file is no document."""

    text: str = ""
    remark: str = ""


def limit_this_process() -> None:
    def watch_memory() -> None:  # macOS does not keep to the limit, and counts this figure in bytes.
        while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < MEMORY:
            time.sleep(0.02)
        os.abort()

    if sys.platform == "darwin":
        threading.Thread(target=watch_memory, daemon=True).start()
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: CPU_SECONDS, resource.RLIMIT_AS: MEMORY}
    for kind, most in limits.items():
        with contextlib.suppress(ValueError):
            resource.setrlimit(kind, (most, most))


def read_pdf(path: str, wanted: int) -> Extract:
    import pypdfium2

    pages: list[str] = []
    try:
        document = pypdfium2.PdfDocument(path)
        document.init_forms()  # This must come before any page is loaded.
        while len(pages) < min(len(document), MOST_PAGES) and sum(map(len, pages)) <= wanted:
            with contextlib.closing(document[len(pages)]) as page:
                # PDFium joins a word that was hyphenated at a line's end with this control character.
                text = page.get_textpage().get_text_bounded().replace("\x02", "").strip()
                fields = dict.fromkeys(_filled_fields(document.formenv, page)) if document.formenv else {}
                pages.append("\n".join([text, *fields]).strip())
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD
        return Extract("", "it needs a password" if is_locked else DAMAGED)
    if not any(pages):
        return Extract("", "it has no text, and may be a scan")
    remarks = []
    if len(pages) < len(document):
        remarks.append(f"Only {len(pages)} of its {len(document)} pages were read.")
    if "" in pages:
        remarks.append(f"{pages.count('')} page(s) have no text, and may be scans.")
    return Extract("\n\n".join(filter(None, pages)), " ".join(remarks))


def _filled_fields(form: Any, page: Any) -> Iterator[str]:
    """Yields a line for each filled field. It has the field's name, as the page's text cannot say which is which."""
    from pypdfium2 import raw

    def string(getter: Any, field: Any) -> str:
        size = getter(form, field, None, 0)
        buffer = ctypes.create_string_buffer(size)
        getter(form, field, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
        return buffer.raw.decode("utf-16-le", "replace").rstrip("\0").strip()

    boxes = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
    for n in range(raw.FPDFPage_GetAnnotCount(page)):
        field = raw.FPDFPage_GetAnnot(page, n)
        value = string(raw.FPDFAnnot_GetFormFieldValue, field)
        is_unticked = value == "Off" and raw.FPDFAnnot_GetFormFieldType(form, field) in boxes
        if value and not is_unticked and not raw.FPDFAnnot_GetFlags(field) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            label = string(raw.FPDFAnnot_GetFormFieldAlternateName, field)
            yield f"[Field {label or string(raw.FPDFAnnot_GetFormFieldName, field)}] {value}"
        raw.FPDFPage_CloseAnnot(field)


def read_office(path: str, wanted: int) -> Extract:
    """Reads a zip file if it is a Word or an Excel file, which its parts show whatever its name is."""
    parts: list[str] = []
    try:
        with zipfile.ZipFile(path) as archive:
            parts = archive.namelist()
            if body := next(filter(WORD_BODY.fullmatch, sorted(parts)), None):
                return _read_word(archive, body)
        return _read_excel(path, wanted) if "xl/workbook.xml" in parts else Extract()
    except MemoryError:
        raise
    except Exception as error:  # noqa: BLE001  # Zip, zlib, XML and the two readers each have errors of their own.
        if "Cell limit exceeded" in str(error):
            return Extract("", "a sheet spans too many cells, and must be saved without its farthest ones")
        return Extract("", DAMAGED if parts else "")


def _read_word(archive: zipfile.ZipFile, body: str) -> Extract:
    from docx2txt import docx2txt

    # The library finds the headers and footers only for a body with the usual name.
    is_usual = body == "word/document.xml"
    found = docx2txt.process(archive.filename) if is_usual else docx2txt.xml2text(archive.read(body))
    for kind in WORD_NOTES:
        part = f"word/{kind}.xml"
        if part in archive.namelist() and (notes := docx2txt.xml2text(archive.read(part)).strip()):
            found += f"\n[{kind.title()}]\n{notes}"
    text = re.sub(r"\n{2,}", "\n", found).strip()
    return Extract(text, "" if text else "it has no text, and may hold only pictures")


def _read_excel(path: str, wanted: int) -> Extract:
    """Gives each sheet that has any cells as CSV, under its name."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with open(path, "rb") as file:  # Given a path, the library would go by its suffix.
        book = CalamineWorkbook.from_filelike(file)
    sheets = [it for it in book.sheets_metadata if it.typ == SheetTypeEnum.WorkSheet]
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    for count, sheet in enumerate(sheets, 1):
        heading = (
            f"[{'Sheet' if sheet.visible == SheetVisibleEnum.Visible else 'Hidden sheet'} {sheet.name}]\n"
        )
        for row in book.get_sheet_by_name(sheet.name, load_merged_cells=False).iter_rows():
            cells = [_cell(it) for it in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                text.write(heading)
                heading = ""
                table.writerow(cells)
            if text.tell() > wanted:
                unread = len(sheets) - count
                return Extract(text.getvalue(), f"{unread} more sheet(s) were not read." if unread else "")
    return Extract(text.getvalue().rstrip("\n"), "" if text.tell() else "none of its cells has a value")


def _cell(value: object) -> str:
    """Spells a value. Every number comes as a float, of which Excel shows 15 digits."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def read_text(path: str, wanted: int) -> Extract:
    """Reads text that is not Unicode. No guess at its encoding is sure, so the remark always says that it is one."""
    import chardet

    with open(path, "rb") as file:
        start = file.read(4 * wanted + 8)
    uncoloured = re.sub(rb"\x1b\[[0-9;]*m", b"", start)  # chardet would take a log's colours for binary.
    encoding = chardet.detect(uncoloured, include_encodings=ENCODINGS)["encoding"]
    return Extract(start.decode(encoding, "replace"), GUESSED.format(encoding)) if encoding else Extract()


READERS = {"pdf": read_pdf, "office": read_office, "text": read_text}


def main(kind: str, path: str, wanted: int) -> None:
    """Prints one character more than is wanted at most, which shows that there was more."""
    limit_this_process()
    text, remark = READERS[kind](path, wanted)
    print(json.dumps({"text": text.replace("\r\n", "\n")[: wanted + 1], "remark": remark}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
