"""TMX, XLIFF and PO, in which translators keep their work."""

import gzip
import sys

import pytest

from seqlens.core.errors import SeqlensError
from seqlens.data.readers import ReadOptions, open_data


def pairs(path, remembered=None, **options):
    dataset = open_data(path, ReadOptions(**options), remembered=remembered)
    return [(example.source, example.target) for example in dataset]


def outcomes(path):
    """Return each row's pair, or the reason why it has none."""
    return [getattr(row, "reason", None) or (row.source, row.target) for row in open_data(path).rows()]


def tmx(*units, source="en", prologue='<?xml version="1.0"?>'):
    lines = [prologue, f'<tmx version="1.4"><header srclang="{source}"/><body>']
    for unit in units:
        variants = "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in unit.items())
        lines.append(f"<tu><note>no text</note>{variants}</tu>")
    return "\n".join([*lines, "</body></tmx>\n"])


def xliff(*units, languages='source-language="en" target-language="fr"'):
    body = "\n".join(units)
    return (
        f'<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2"><file {languages}><body>\n{body}</body></file></xliff>'
    )


CAT = {"en": "cat", "fr": "chat"}
SUMMER = {"fr": "été", "en": "summer"}
PAIRS = [("cat", "chat"), ("summer", "été")]


def test_the_header_names_the_source_and_the_order_in_a_unit_does_not_count(write):
    assert pairs(write(tmx(CAT, SUMMER))) == PAIRS
    assert pairs(write(tmx(CAT, SUMMER, source="FR"))) == [("chat", "cat"), ("été", "summer")]
    assert pairs(write(tmx(CAT, SUMMER, source="*all*"))) == PAIRS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "iso-8859-2"])
def test_tmx_in_any_encoding_and_compressed(encoding, write):
    prologue = f'<?xml version="1.0" encoding="{encoding}"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">'
    content = tmx({"en": "boat", "pl": "łódź"}, prologue=prologue).encode(encoding)
    assert pairs(write(gzip.compress(content), "memory.gz")) == [("boat", "łódź")]


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ('a <bpt i="1">&lt;b&gt;</bpt>big<ept i="1">&lt;/b&gt;</ept> cat', "a big cat"),
        ("a <ph>&lt;img&gt;</ph> <hi>big</hi> cat", "a big cat"),
        ("one<ph>&lt;br/&gt;</ph>two", "one two"),
        ("R&amp;D &#233; <![CDATA[a < b]]>", "R&D é a < b"),
    ],
)
def test_inline_tags_are_left_out_and_their_text_stays(segment, text, write):
    assert pairs(write(tmx({"en": segment, "fr": "x"}))) == [(text, "x")]


def test_regions_share_a_column_unless_one_is_chosen(write):
    path = write(tmx({"en-US": "truck", "fr_FR": "camion"}, {"EN-GB": "lorry", "fr": "camion"}))
    assert pairs(path, source="fr", target="en") == [("camion", "truck"), ("camion", "lorry")]
    assert "en-US and EN-GB are read as one language" in open_data(path).notes()[0]
    assert pairs(path, source="en-GB", target="fr") == [("lorry", "camion")]


def test_two_regions_in_one_unit_are_two_columns(write):
    assert pairs(write(tmx({"en-GB": "lorry", "en-US": "truck"}, source="en-US"))) == [("truck", "lorry")]


@pytest.mark.parametrize("tags", [("en", "fr"), ("en-US", "fr-FR")])
@pytest.mark.parametrize("chosen", [("fr", "en"), ("fr-FR", "en-US")])
def test_a_model_finds_its_direction_with_or_without_regions(chosen, tags, write):
    training = write(tmx({"en-US": "cat", "fr-FR": "chat"}), "train.tmx")
    columns = open_data(training, ReadOptions(source=chosen[0], target=chosen[1])).columns
    assert pairs(write(tmx(dict(zip(tags, ["dog", "chien"], strict=True)))), columns) == [("chien", "dog")]


def test_of_several_languages_the_commonest_is_the_target(write):
    path = write(tmx({"de": "Katze", **CAT}, SUMMER))
    assert pairs(path) == PAIRS
    assert '"de"' in open_data(path).notes()[0]
    dataset = open_data(path, ReadOptions(target="de"))
    assert [(example.source, example.target, example.line) for example in dataset] == [("cat", "Katze", 3)]
    assert [(row.line, row.reason) for row in dataset.skipped] == [(4, "no text in de")]


def test_a_chosen_language_is_found_far_down(write):
    assert pairs(write(tmx(*[CAT] * 600, {"en": "cat", "de": "Katze"})), target="de") == [("cat", "Katze")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (tmx(CAT, SUMMER)[:-30], "line 4: the XML is cut short"),
        (tmx(CAT, {"en": "R & D", "fr": "x"}), "line 4: the XML is not well formed"),
        (tmx(), "no translation units"),
        (tmx({"en": "cat"}), "in en only"),
        (tmx({"en": "&a;", "fr": "x"}, prologue='<!DOCTYPE tmx [<!ENTITY a "cat">]>'), "entities are not expanded"),
        (tmx({"en": "&a;", "fr": "x"}, prologue='<!DOCTYPE tmx [<!ENTITY a SYSTEM "a.txt">]>'), "are not expanded"),
        (tmx({"en": "&a;", "fr": "x"}, prologue='<!DOCTYPE tmx SYSTEM "tmx14.dtd">'), "entities are not expanded"),
        (tmx({"en": "<hi>" * 200, "fr": "x"}), "nested too deeply"),
        ('<!DOCTYPE xliff [<!ENTITY a "cat">]>' + xliff(), "entities are not expanded"),
    ],
    ids=range(9),
)
def test_bad_xml_is_refused(content, message, write):
    with pytest.raises(SeqlensError, match=message):
        pairs(write(content))


def test_xliff_1(write):
    content = xliff(
        '<trans-unit><source>a <g id="1">big</g> <x id="2"/> cat</source><target>un gros\n    chat</target>'
        "<alt-trans><target>un matou</target></alt-trans></trans-unit>",
        "<group><trans-unit><source>dog</source><alt-trans><target>chien</target></alt-trans></trans-unit></group>",
        '<trans-unit><source>owl</source><target state="needs-translation">owl</target></trans-unit>',
        '<trans-unit><source>lion</source><target state="final">lion</target></trans-unit>',
        '<group translate="no"><trans-unit><source>ID</source><target>ID</target></trans-unit></group>',
        '<trans-unit xml:space="preserve"><source>a\n  b</source><target>c\n  d</target></trans-unit>',
    )
    assert outcomes(write(content)) == [
        ("a big cat", "un gros chat"),
        "not translated",
        "not translated",
        ("lion", "lion"),
        "marked as not to be translated",
        ("a\n  b", "c\n  d"),
    ]


def test_xliff_2(write):
    content = """<?xml version="1.0"?>
    <x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="fr"><x:file><x:unit>
      <x:originalData><x:data id="d">&lt;b&gt;</x:data></x:originalData>
      <x:segment><x:source>A <x:pc id="1">cat</x:pc>.</x:source><x:target>Un<x:ph id="2"/> chat.</x:target></x:segment>
      <x:ignorable><x:source> </x:source></x:ignorable>
      <x:segment state="initial"><x:source>A dog.</x:source><x:target>A dog.</x:target></x:segment>
    </x:unit></x:file></x:xliff>"""
    assert outcomes(write(content)) == [("A cat.", "Un chat."), "not translated"]


def test_xliff_with_two_target_languages_gets_a_note(write):
    unit = "<trans-unit><source>cat</source><target>{}</target></trans-unit>"
    german = f'<file source-language="en" target-language="de">{unit.format("Katze")}</file></xliff>'
    dataset = open_data(write(xliff(unit.format("chat")).replace("</xliff>", german)))
    assert len(list(dataset)) == 2
    assert "the unit is en to de, and the first is en to fr" in dataset.notes()[-1]


PO = r"""# A translator's comment
#, fuzzy
msgid ""
msgstr ""
"Content-Type: text/plain; charset=ISO-8859-2\n"
"Plural-Forms: nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;\n"

#: main.c:4
#, c-format
msgid "a \"big\" "
"boat"
msgstr "duża łódź"

#,fuzzy
#| msgid "cats"
msgid "cat"
msgstr "koty"

msgid "dog"
msgstr ""

msgctxt "menu"
msgid "%d file"
msgid_plural "%d files"
msgstr[0] "brak"
msgstr[1] "%d plik"
msgstr[2] "%d pliki"

#, fuzzy
#~ msgid "old"
#~ msgstr "stary"

msgid "one\ntwo"
msgstr "raz\ndwa"
"""


@pytest.fixture
def polib():
    return pytest.importorskip("polib")


def test_po(polib, write):
    path = write(gzip.compress(PO.encode("iso-8859-2")), "pl.gz")
    assert outcomes(path) == [
        ('a "big" boat', "duża łódź"),
        "a fuzzy translation, which no translator has confirmed",
        "not translated",
        ("%d file", "%d plik"),
        ("%d files", "%d pliki"),
        ("one\ntwo", "raz\ndwa"),
    ]
    assert [example.line for example in open_data(path)] == [10, 22, 22, 33]


def test_an_untranslated_message_is_no_empty_answer(polib, write):
    content = 'msgid "cat"\nmsgstr "chat"\n\nmsgid "dog"\nmsgstr ""\n'
    assert pairs(write(content), keep_empty=True) == [("cat", "chat")]


def test_the_context_of_a_message_can_be_its_features(polib, write):
    content = 'msgctxt "verb"\nmsgid "file"\nmsgstr "classer"\n\nmsgctxt "noun"\nmsgid "file"\nmsgstr "fichier"\n'
    dataset = open_data(write(content), ReadOptions(features="msgctxt"))
    assert [(example.features, example.target) for example in dataset] == [("verb", "classer"), ("noun", "fichier")]


@pytest.mark.parametrize("end", ['msgstr "chi', 'msgstr "', 'msgstr "a "b" c"', 'msgid "again"'])
def test_a_broken_po_file_is_refused_at_its_line(end, polib, write):
    with pytest.raises(SeqlensError, match="line 5: not valid in a PO file"):
        pairs(write('msgid "cat"\nmsgstr "chat"\n\nmsgid "dog"\n' + end))


def test_the_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "polib", None)
    with pytest.raises(SeqlensError, match='needs the "po" extra'):
        pairs(write(PO))


@pytest.mark.parametrize(
    "text",
    [
        'msgid "cat"\nmsgstr "chat"\n\nmsgid "dog"\nmsgstr ""\n',
        tmx({"en": "cat", "fr": "chat"}, {"en": "dog"}),
        "<xliff><trans-unit><source>cat</source><target>chat</target></trans-unit>"
        "<trans-unit><source>dog</source></trans-unit></xliff>",
    ],
)
def test_an_untranslated_text_counts_where_no_target_is_needed(text, write):
    pytest.importorskip("polib")
    dataset = open_data(write(text), need_target=False)
    assert [(example.source, example.target) for example in dataset] == [("cat", "chat"), ("dog", None)]


def test_the_indentation_of_pretty_printed_tmx_is_no_text(write):
    assert pairs(write(tmx({"en": "\n    a\n    cat\n  ", "fr": "un\n  chat"}))) == [("a cat", "un\n  chat")]
