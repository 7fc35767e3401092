"""Shared documents as people save them, as a run without tools gets them."""

import pytest

from bridge.turns.states import State
from tests.documents import LOCK, WORDS, excel, paragraph, pdf, word, zip_of

UNTYPED = "application/octet-stream"
OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)
SENTENCES = {
    "gbk": "我们明天早上八点在火车站见面,请不要迟到。",
    "big5": "我們明天早上八點在火車站見面,請不要遲到。",
    "cp932": "明日の朝八時に駅で会いましょう。遅れないでください。",
    "cp949": "내일 아침 여덟 시에 역에서 만나요. 늦지 마세요.",
    "cp1252": "Mañana nos vemos en la estación, después del café",
}


@pytest.fixture
def read(rig, world, claude):
    rig.start(preset="claude")

    def read(*files):
        """Returns each document of the prompt. A file is its bytes, or those with its name and type."""
        named = (it if isinstance(it, tuple) else (it, "file", UNTYPED) for it in files)
        said = world.say(
            world.direct_with(world.friend), world.friend, "look", *(rig.file(*it) for it in named)
        )
        rig.expect(said, State.ANSWERED)
        return [it.partition("\n")[2].strip() for it in claude.noted("guest")[-1].split("\n# Document ")[1:]]

    return read


def test_text_in_an_old_encoding_is_read_and_called_a_guess(read):
    for encoding, sentence in SENTENCES.items():
        [found] = read((sentence.encode(encoding), "a.csv", "application/vnd.ms-excel"))
        assert found.startswith(f"> {sentence}\n[") and "is a guess" in found and "say so" in found


def test_a_long_text_is_read_though_its_start_ends_inside_a_character(read):
    sentence = "我们明天早上八点在火车站见面请不要迟到"
    files = [(lead + sentence * 3000).encode(it) for it, lead in (("gbk", "a"), ("utf-8", "ab"))]
    guessed, sure = read(*files)
    assert all(sentence * 100 in it and "It is cut here" in it for it in (guessed, sure))
    assert "guess" in guessed and "guess" not in sure and "damaged" not in sure


def test_unicode_is_never_guessed_at(read):
    sentence = SENTENCES["gbk"]
    assert read(b"BMW,417", "a \ufffd b".encode(), sentence.encode() + b"\xff.", b"") == [
        "> BMW,417",
        "> a \ufffd b",
        f"> {sentence}\ufffd.\n[Some of its characters are damaged.]",
        "[It is empty.]",
    ]


def test_a_coloured_log_in_an_old_encoding_is_read(read):
    [found] = read(f"\x1b[31mERROR\x1b[0m {SENTENCES['gbk']}\r\n".encode("gbk") * 5)
    assert SENTENCES["gbk"] in found


def test_words_notes_and_comments_follow_its_body(read):
    notes = {
        "footnotes": paragraph("Tax is extra."),
        "endnotes": paragraph(),
        "comments": paragraph("Too low?"),
    }
    assert read(word(paragraph("It costs 90."), **notes)) == [
        "> It costs 90.\n> [Footnotes]\n> Tax is extra.\n> [Comments]\n> Too low?"
    ]


def test_word_and_excel_are_known_by_their_bytes(read):
    letter = word(f"{paragraph('Plat', 'form nine')}<tbl><tr><tc>{paragraph('# 三月')}</tc></tr></tbl>")
    trip = {"A1": "Tea, hot", "B1": 3, "C1": 0.30000000000000004, "A5": (45658,), "C5": 13800138000}
    book = excel(Blank={}, Trip=trip, Notes={"A1": "张伟"}, hidden="Notes")
    assert read((letter, "a.pdf", "application/pdf"), (book, "b.txt", "text/plain")) == [
        "> Platform nine\n> # 三月",
        '> [Sheet Trip]\n> "Tea, hot",3,0.3\n> 2025-01-01,,13800138000\n> [Hidden sheet Notes]\n> 张伟',
    ]


def test_a_word_file_whose_body_has_a_numbered_name_is_read(read):
    assert read(word(paragraph("Platform nine"), "document2")) == ["> Platform nine"]


def test_a_long_workbook_says_what_was_not_read(read):
    [found] = read(excel(Long={f"A{n}": "x" * 99 for n in range(1, 300)}, Next={"A1": "unseen"}))
    assert (
        found.endswith("after 20,000 characters. 1 more sheet(s) were not read.]") and "unseen" not in found
    )


def test_a_pdf_gives_its_filled_fields_by_name(read):
    fields = [
        "/FT/Tx/T(f1)/TU(Your name)/V<FEFF5F204F1F>",
        "/FT/Tx/T(blank)",
        "/FT/Tx/T(hidden)/V(x)/F 2",
        "/FT/Tx/T(heating)/V(Off)",
        "/FT/Btn/T(vegan)/V/Yes/AS/Yes/AP<</N<</Yes 4 0 R>>>>",
        "/FT/Btn/T(smoker)/V/Off/AS/Off/AP<</N<</Yes 4 0 R>>>>",
    ]
    hyphenated = b"BT /F 12 Tf 9 50 Td (the plat-) Tj 0 -14 Td (form) Tj ET\n"
    assert read(pdf(WORDS, fields=fields), pdf(hyphenated)) == [
        "> Platform nine\n> [Field Your name] 张伟\n> [Field heating] Off\n> [Field vegan] Yes",
        "> the platform",
    ]


@pytest.mark.parametrize(
    ("files", "causes"),
    [
        (
            [pdf(WORDS, LOCK), pdf(WORDS)[:90], pdf(b""), pdf(WORDS * 4_000_000, is_packed=True)],
            ["needs a password", "is damaged", "has no text", "takes too"],
        ),
        (
            [(OLD_OFFICE, "a.docx", UNTYPED), (word("")[:60], "b.docx", UNTYPED), word("<p>"), word("<p/>")],
            ["needs a password or", "is damaged", "is damaged", "has no text"],
        ),
        (
            [
                excel(Blank={}),
                zip_of({"xl/workbook.xml": "?"}),
                *(excel(Wide={"A1": 1, it: 2}) for it in ("CA999999", "XFD999999")),
            ],
            ["none of its cells", "is damaged", "takes too", "too many cells"],
        ),
    ],
    ids=["pdf", "word", "excel"],
)
def test_a_document_that_cannot_be_read_is_named_with_the_cause(read, files, causes):
    for found, cause in zip(read(*files), causes, strict=True):
        assert found.startswith("[It is unreadable") and cause in found


def test_other_files_are_no_documents(read):
    assert read(zip_of({"a.txt": "words"}), OLD_OFFICE, bytes(range(1, 256)) * 9, b"words") == ["> words"]


def test_the_bridge_itself_loads_none_of_the_readers(rig, world, claude):
    rig.forks = False
    rig.patch(
        "import atexit, sys\natexit.register(lambda: print('Loaded:', *filter(sys.modules.get, sys.modules)))"
    )
    rig.start(preset="claude")
    file = rig.file(SENTENCES["gbk"].encode("gbk"), "a.txt", UNTYPED)
    rig.expect(world.say(world.direct_with(world.friend), world.friend, file), State.ANSWERED)
    rig.stop()
    loaded = set(rig.log.partition("Loaded:")[2].split())
    assert "requests" in loaded and not loaded & {"chardet", "docx2txt", "python_calamine", "pypdfium2"}
