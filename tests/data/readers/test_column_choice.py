"""Tables in the layouts of real data sets, made of words that are generated here."""

import json
import random
from collections.abc import Callable

import pytest

from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data.readers import Columns, ReadOptions, open_data
from seqlens.data.task_spec import TaskSpec


def word(rng):
    return "".join(rng.choice("bdgklmprst") + rng.choice("aeiou") for _ in range(rng.randint(2, 5)))


def sentence(rng):
    return " ".join(word(rng) for _ in range(rng.randint(3, 8))).capitalize() + "."


def one_of(*values):
    return lambda rng, n: rng.choice(values)


# Each makes the cell of row n.
CELLS: dict[str, Callable] = {
    "word": lambda rng, n: word(rng),
    "phones": lambda rng, n: " ".join(word(rng).upper()),
    "barred": lambda rng, n: "|".join(word(rng).upper()),
    "sentence": lambda rng, n: sentence(rng),
    "index": lambda rng, n: str(n),
    "number": lambda rng, n: str(rng.randrange(10**6)),
    "grouped": lambda rng, n: f"{rng.randrange(10**4, 10**8):,}".replace(",", "\u00a0"),
    "count": one_of("1", "1", "2", "3"),
    "score": lambda rng, n: f"{rng.random():.3f}",
    "hash": lambda rng, n: f"{rng.getrandbits(128):032x}",
    "serial": lambda rng, n: f"LJ{n // 9:03}-{n:04}",
    "jumble": lambda rng, n: "".join(rng.choices("abcdefXYZW_-", k=11)),
    "base36": lambda rng, n: "".join(rng.choices("abcdefgh01234", k=7)),
    "dashed": lambda rng, n: f"{rng.randrange(9999)}-{rng.randrange(99999)}-{n:04}",
    "document": lambda rng, n: f"{word(rng)}/{rng.randrange(1000, 10**6)}.xml",
    "split": one_of("train", "test"),
    "sparse": lambda rng, n: sentence(rng) * (n % 5 == 0),
    "key": lambda rng, n: f"menu.{word(rng)}",
    "date": lambda rng, n: f"20{rng.randrange(10, 25)}-0{rng.randint(1, 9)}-1{n % 10} 10:15:00",
    "url": lambda rng, n: f"https://example.org/{word(rng)}",
    "credit": lambda rng, n: f"CC-BY 2.0 (France) Attribution: tatoeba.org #{n} ({word(rng)})",
    "picture": lambda rng, n: f"{n}_{word(rng)}.jpg",
    "constant": one_of("news"),
    "language": one_of("en", "fr", "pt-BR", "deu", "zho_Hans", "ja", "ru", "fi"),
    "label": lambda rng, n: ["positive", "negative", "neutral"][n % 3],
    "pos": lambda rng, n: ["NOUN", "VERB", "ADJ"][n % 3],
    "unimorph": one_of("V;PST", "V;PRS;3;SG", "N;PL", "V;V.PTCP;PST"),
    "nested": one_of("V;PRS;NOM(3,SG);ACC(3,SG)", "N;GEN(PL;PSS(1,PL))", "V;PST;NOM(1,PL)"),
    "keyed": one_of("pos=V,tense=PST", "pos=N,case=GEN,num=PL", "Case=Nom|Number=Sing"),
    "single": one_of("PST", "PL", "3SG", "GEN"),
    "spaced": one_of("V PST", "V PRS 3 SG", "N PL"),
    "lower": one_of("v;pst", "n;pl", "n;gen;sg"),
    "private": one_of("X1;QA", "X2;QA", "X1;QB;Z"),
    "empty": one_of(""),
}


def table(layout, rows=60):
    """Return TSV for a layout such as "id=index text=sentence", which has a header, or "index sentence"."""
    rng = random.Random(0)
    names, _, kinds = zip(*(column.rpartition("=") for column in layout.split()), strict=True)
    lines = ["\t".join(CELLS[kind](rng, n) for kind in kinds) for n in range(rows)]
    if any(names):
        lines.insert(0, "\t".join(names))
    return "\n".join(lines) + "\n"


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("rows", [12, 700])
@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        # Ids, scores, language codes and constants are no text.
        ("number sentence number sentence", Columns(2, 4)),
        ("sentence grouped sentence", Columns(1, 3)),
        ("score sentence sentence", Columns(2, 3)),
        ("sentence sentence credit", Columns(1, 2)),
        ("word word count", Columns(1, 2)),
        ("language language sentence sentence", Columns(3, 4)),
        ("constant word phones", Columns(2, 3)),
        ("hash date url sentence sentence", Columns(4, 5)),
        ("jumble constant word word", Columns(3, 4)),
        ("system_prompt=sentence en=sentence fr=sentence", Columns("en", "fr")),
        ("=index Wort=word Mot=word", Columns("Wort", "Mot")),
        *[(f"{ids} word word", Columns(2, 3)) for ids in ("serial", "base36", "dashed", "document", "key")],
        ("index word split", Columns(1, 2)),
        ("word sparse phones", Columns(1, 3)),
        ("word count sparse", Columns(1, 2)),
        ("word key count", Columns(1, 2)),
        ("word score score constant phones", Columns(1, 5)),
        ("word pos phones", Columns(1, 3)),
        ("word barred sentence", Columns(1, 2)),
        ("=index english=sentence french=sentence", Columns("english", "french")),
        ("Unnamed:0=index en=sentence id=sentence", Columns("en", "id")),
        ("key=key en=word de=word", Columns("en", "de")),
        ("word=word notes=sentence ipa=phones", Columns("word", "ipa")),
        # Numbers and labels stay where nothing else could take their place.
        ("sentence number", Columns(1, 2)),
        ("index word", Columns(1, 2)),
        ("index sentence score", Columns(2, 3)),
        ("word number constant", Columns(1, 2)),
        ("number sentence language", Columns(1, 2)),
        ("number number number", Columns(1, 2)),
        ("index label sentence", Columns(3, 2)),
        ("index language sentence", Columns(3, 2)),
        ("id=index text=sentence label=constant", Columns("text", "label")),
        ("text=sentence label=label comment=sentence", Columns("text", "label")),
        ("text=sentence corrected=sentence label=label", Columns("text", "corrected")),
        ("picture sentence label", Columns(1, 2)),
        # Tags are the features, unless they are the only target.
        *[
            (f"word word {tags}", Columns(1, 2, 3))
            for tags in ("unimorph", "nested", "keyed", "single", "spaced", "lower", "private")
        ],
        *[(f"word {tags} word", Columns(1, 3, 2)) for tags in ("unimorph", "nested", "keyed", "single")],
        ("language word unimorph word", Columns(2, 4, 3)),
        ("word unimorph", Columns(1, 2)),
        ("index word unimorph", Columns(2, 3)),
        ("word unimorph number", Columns(1, 2)),
        ("word phones pos", Columns(1, 2)),
        ("word word label", Columns(1, 2)),
        ("word=word translation=word tags=label", Columns("word", "translation")),
        # Usual names count in any order.
        ("tgt=sentence src=sentence", Columns("src", "tgt")),
        ("id=hash title=word trg=sentence src=sentence", Columns("src", "trg")),
        ("highlights=sentence article=sentence id=hash", Columns("article", "highlights")),
        ("title=word text=sentence summary=sentence", Columns("text", "summary")),
        ("answer=number context=sentence question=sentence", Columns("question", "answer", context="context")),
        ("question=sentence context=label answer=word", Columns("question", "answer")),
        ("instruction=sentence input=word code=sentence", Columns("instruction", "code", context="input")),
        ("query=sentence question=sentence", Columns("question", "query")),
        ("prompt=sentence rejected=sentence chosen=sentence", Columns("prompt", "chosen")),
        ("prefix=word target_text=sentence input_text=sentence", Columns("input_text", "target_text")),
        ("form=word lemma=word", Columns("form", "lemma")),
        # A column may be called source and only say where its row is from.
        ("source=label en=sentence fr=sentence", Columns("en", "fr")),
        ("source=label question=sentence answer=number", Columns("question", "answer")),
        ("source=key output=sentence instruction=sentence", Columns("instruction", "output")),
        ("text=sentence label=label source=word", Columns("text", "label")),
        ("source=label target=sentence comment=sentence", Columns("source", "target")),
        ("source=word target=word features=empty", Columns("source", "target")),
        ("source=constant input=sentence target=sentence", Columns("input", "target")),
        (
            "source=language target=language source_text=sentence target_text=sentence",
            Columns("source_text", "target_text"),
        ),
        ("source=number target=label gloss=word comment=sentence", Columns("source", "target")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_columns_are_chosen_by_what_they_hold(layout, expected, rows, write):
    dataset = open_data(write(table(layout, rows)))
    assert dataset.columns == expected
    assert len(list(dataset)) == rows


@pytest.mark.parametrize(
    ("layout", "task", "expected"),
    [
        ("label sentence", TaskSpec(target="label"), Columns(2, 1)),
        ("sentence word label", TaskSpec(target="label"), Columns(1, 3)),
        ("index label", TaskSpec(target="label"), Columns(1, 2)),
        ("index sentence sentence score label", TaskSpec("pair", "label"), Columns(2, 5, second_source=3)),
        ("count sentence sentence", TaskSpec("pair", "label"), Columns(2, 1, second_source=3)),
        ("sentence sentence score", TaskSpec("pair", "label"), Columns(1, 3, second_source=2)),
        ("index picture count sentence", TaskSpec("files", media="image"), Columns(2, 4, files=True)),
        ("index date sentence", TaskSpec("none", "self"), Columns(3, None, own_target=True)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_tasks_find_their_columns(layout, task, expected, write):
    assert open_data(write(table(layout)), remembered=task.columns).columns == expected


@pytest.mark.parametrize("lemmas", [1, 4])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_lemma_with_many_forms_is_no_label(lemmas, shuffled, write):
    rng = random.Random(1)
    stems = [word(rng) for _ in range(lemmas)]
    rows = [f"{stem}\t{stem}{n}a\tV;PST;C{n}\t{stem}|{n}a\n" for stem in stems for n in range(30)]
    if shuffled:
        rng.shuffle(rows)
    assert open_data(write("".join(rows))).columns == Columns(1, 2, 3)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Monthly report\t\t\t\n\t\t\t\n", ""),
        ("# Exported on Monday\n# From the archive\n", ""),
        ("```tsv\n", "```\n"),
        ("", "#DIV/0!\tIt is late.\t17\tIl est tard.\n"),
    ],
)
def test_a_title_or_one_odd_cell_does_not_make_text_of_ids(before, after, write):
    dataset = open_data(write(before + table("index sentence number sentence", rows=12) + after))
    assert dataset.columns == Columns(2, 4)


def test_a_sorted_column_is_judged_by_more_than_its_first_rows(write):
    rng = random.Random(2)
    rows = [f"{word(rng)}\t{word(rng)}\t{tags}\n" for tags in ("N;PL", "V;PST") for _ in range(800)]
    assert open_data(write("".join(rows))).columns == Columns(1, 2, 3)


def test_a_few_rows_are_enough_for_a_column_of_categories(write):
    rng = random.Random(7)
    rows = [f"{domain}\t{sentence(rng)}\t{sentence(rng)}\n" for domain in ("law", "news", "law", "talks", "news")]
    assert open_data(write("domain\ten\tfr\n" + "".join(rows))).columns == Columns("en", "fr")


def test_a_few_sentences_with_several_translations_are_no_labels(write):
    rng = random.Random(8)
    rows = [f"{source}\t{sentence(rng)}\t0.{n}\n" for source in ("Who is it?", "Go away.") for n in range(3)]
    assert open_data(write("".join(rows))).columns == Columns(1, 2)


def test_nested_keys_with_an_id(write):
    rng = random.Random(3)
    records = [{"id": str(n), "translation": {"de": sentence(rng), "id": sentence(rng)}} for n in range(9)]
    assert open_data(write(json_lines(records), "a.jsonl")).columns == Columns("translation.de", "translation.id")


@pytest.mark.parametrize(
    ("layout", "options", "remembered", "expected"),
    [
        ("index sentence sentence", {"source": 1, "target": 2}, None, Columns(1, 2)),
        ("index sentence sentence", {"source": 3}, None, Columns(3, 2)),
        ("word word unimorph", {"source": 1, "target": 2}, None, Columns(1, 2)),
        ("word word unimorph", {"target": 1}, None, Columns(2, 1)),
        ("word word unimorph", {"target": 3}, None, Columns(1, 3)),
        ("word unimorph word", {"target": 3}, None, Columns(1, 3, 2)),
        ("word label word", {"features": 2}, None, Columns(1, 3, 2)),
        ("word word unimorph", {}, Columns(1, 2), Columns(1, 2)),
        ("word unimorph word", {}, Columns(1, 2), Columns(1, 2)),
        ("index sentence sentence", {}, Columns(1, 2), Columns(1, 2)),
        ("index sentence sentence", {}, Columns(1, 2, by_number=False), Columns(2, 3)),
        ("word unimorph word", {}, Columns(1, 2, by_number=False), Columns(1, 3)),
        ("word unimorph word", {}, Columns("lemma", "form", "tags"), Columns(1, 3, 2)),
        ("src=word tgt=word", {}, Columns("tgt", "src"), Columns("tgt", "src")),
        ("question=sentence answer=word context=sentence", {}, Columns(1, 2), Columns("question", "answer")),
        ("id=index en=word fr=word", {}, Columns(1, 2), Columns("en", "fr")),
    ],
)
def test_flags_and_remembered_columns_win(layout, options, remembered, expected, write):
    assert open_data(write(table(layout)), ReadOptions(**options), remembered=remembered).columns == expected


def test_a_remembered_number_that_finds_no_text_is_reported(write):
    notes = open_data(write(table("word score phones")), remembered=Columns(1, 2)).notes()
    assert "the target is column 2, as in the training data, but its cells are numbers" in notes[-1]
    swapped = open_data(write(table("word unimorph word")), remembered=Columns(1, 2, 3)).notes()
    assert "its cells are tags" in swapped[-1]


@pytest.mark.parametrize("remembered", [Columns(1, 2, 3), Columns(1, 3, 2), Columns("lemma", "form", "tags")])
def test_inputs_without_targets_keep_their_features(remembered, write):
    dataset = open_data(write("walk\tV;PST\ntalk\tV;PST\n"), remembered=remembered, need_target=False)
    assert list(dataset) == [Example("walk", None, "V;PST"), Example("talk", None, "V;PST")]


def test_inputs_without_targets_pass_over_their_ids(write):
    path = write(table("id=index word=word"))
    assert open_data(path, remembered=Columns(by_number=False), need_target=False).columns == Columns("word", None)


@pytest.mark.parametrize(
    ("layout", "options", "is_guess"),
    [
        ("word word", {}, False),
        ("id=index source=word target=word", {}, False),
        ("index word word", {"source": 2, "target": 3}, False),
        ("index word word", {}, True),
        ("word word word", {}, True),
        ("word word unimorph", {}, True),
        ("tgt=word src=word", {}, True),
    ],
)
def test_a_choice_among_columns_is_a_guess(layout, options, is_guess, write):
    assert open_data(write(table(layout)), ReadOptions(**options)).is_guess is is_guess


INSTRUCTIONS = [
    {"output": "4", "input": "2 + 2", "instruction": "Add."},
    {"output": "blue", "input": "", "instruction": "Name a colour."},
    {"output": "7", "input": "3 + 4", "instruction": ""},
]


def test_an_instruction_is_joined_with_its_input(write):
    path = write(json_lines(INSTRUCTIONS), "a.jsonl")
    dataset = open_data(path)
    expected = [Example("Add. 2 + 2", "4"), Example("Name a colour.", "blue"), Example("3 + 4", "7")]
    assert list(dataset) == expected
    assert list(open_data(path, remembered=dataset.columns)) == expected
    assert list(open_data(path, remembered=Columns(by_number=False))) == expected


@pytest.mark.parametrize(
    ("options", "remembered", "source"),
    [
        ({"source": "instruction"}, None, "Add."),
        ({"source": "input"}, None, "2 + 2"),
        ({}, Columns("instruction", "output"), "Add."),
    ],
)
def test_a_source_that_was_chosen_stands_alone(options, remembered, source, write):
    dataset = open_data(write(json_lines(INSTRUCTIONS), "a.jsonl"), ReadOptions(**options), remembered=remembered)
    assert next(iter(dataset)) == Example(source, "4")


def variants(third):
    """Return TSV in which each word has two targets, and a third column that `third` makes from the row's number."""
    rng = random.Random(4)
    words = [word(rng) for _ in range(20)]
    return "".join(f"{words[n // 2]}\t{word(rng)}\t{third(rng, n)}\n" for n in range(40))


def test_an_ignored_column_that_tells_targets_apart_is_reported(write):
    path = write(variants(lambda rng, n: ["north", "south"][n % 2]))
    note = open_data(path).notes()[-1]
    assert "in lines 1 and 2, and the ignored column 3 tells them apart" in note
    assert "`ReadOptions(features=3)`" in note
    assert open_data(path, ReadOptions(features=3)).notes() == []


@pytest.mark.parametrize("kind", ["index", "score", "credit", "count", "constant", "sentence"])
def test_a_column_that_differs_by_chance_tells_nothing_apart(kind, write):
    assert not any("apart" in note for note in open_data(write(variants(CELLS[kind]))).notes())


def test_parts_of_speech_are_features_where_the_target_depends_on_them(write):
    assert open_data(write(variants(lambda rng, n: ["NOUN", "VERB"][n % 2]))).columns == Columns(1, 2, 3)


@pytest.mark.parametrize(("separator", "name"), [("\t", "a.txt"), (",", "a.csv")])
def test_tokens_that_are_spread_over_cells_are_one_target(separator, name, write):
    rng = random.Random(5)
    syllables = [word(rng)[:4] + "3" for _ in range(12)]
    pairs = [(word(rng), rng.choices(syllables, k=rng.randint(1, 6))) for _ in range(40)]
    dataset = open_data(write("".join(separator.join([key, *rest]) + "\n" for key, rest in pairs), name))
    assert list(dataset) == [Example(key, " ".join(rest)) for key, rest in pairs]
    assert dataset.is_guess


def test_further_translations_are_not_joined(write):
    rng = random.Random(6)
    rows = [[word(rng)[:6] for _ in range(2 + n % 3)] for n in range(40)]
    dataset = open_data(write("".join("\t".join(row) + "\n" for row in rows)))
    assert [example.target for example in dataset] == [row[1] for row in rows]


@pytest.mark.parametrize("names", ["ref1\tref2", "reference_0\treference_1", "target\ttarget2", "ref\tref"])
def test_numbered_columns_are_references(names, write):
    dataset = open_data(write(f"source\t{names}\ngrey\tgris\tgrise\nred\t\trouge\nblue\tbleu\tbleu\nnone\t\t\n"))
    found = [(example.line, example.target) for example in dataset]
    assert found == [(2, "gris"), (2, "grise"), (3, "rouge"), (4, "bleu")]
    assert len(list(dataset.rows())) == 4


def test_a_reference_that_was_chosen_stands_alone(write):
    path = write("src\tref1\tref2\ngrey\tgris\tgrise\n")
    chosen = open_data(path, ReadOptions(target="ref1"))
    assert len(list(chosen)) == len(list(open_data(path, remembered=chosen.columns))) == 1
    for remembered in (open_data(path).columns, Columns(), Columns("source", "target")):
        assert len(list(open_data(path, remembered=remembered))) == 2


def test_numbered_answers_are_not_references(write):
    assert len(list(open_data(write("question\tanswer1\tanswer2\nIs it?\tyes\tno\n")))) == 1


@pytest.mark.parametrize(
    ("record", "targets"),
    [
        ({"source": "grey", "target": ["gris", " grise", "gris"]}, ["gris", "grise"]),
        ({"source": "read", "target": ["R IY D", "R EH D"]}, ["R IY D", "R EH D"]),
        ({"caption": ["A dog runs.", "It is a dog."], "clip": "a.avi"}, ["A dog runs.", "It is a dog."]),
        ({"id": "5", "question": "When did the bridge open?", "answers": {"text": ["1932", "'32"]}}, ["1932", "'32"]),
        ({"en": "Good morning to you.", "zh": ["早上好。", "你早。"]}, ["早上好。", "你早。"]),
    ],
)
def test_a_list_of_answers_is_references(record, targets, write):
    assert [example.target for example in open_data(write(json_lines([record]), "a.jsonl"))] == targets


@pytest.mark.parametrize(
    "record",
    [
        {"source": "bridge", "target": ["B", "R", "IH", "JH"]},
        {"source": "the old bridge", "target": ["le", "vieux", "pont"]},
        {"source": ["the", "old", "bridge"], "target": ["le", "vieux", "pont"]},
        {"source": ["an old bridge", "a bridge"], "target": "un pont"},
        {"source": "cat", "target": [101, 2054, 102]},
        {"article": "It rained. We left.", "highlights": ["Rain fell.", "All left."]},
    ],
)
def test_a_list_of_parts_is_not_references(record, write):
    with pytest.raises(SeqlensError, match="a list where text is needed"):
        list(open_data(write(json_lines([record] * 2), "a.jsonl")))


FILLERS = "yes\tyes\num\t\n\nuh\n\tlost\n"


def test_empty_targets_are_skipped_with_advice(write):
    dataset = open_data(write(FILLERS))
    assert list(dataset) == [Example("yes", "yes")]
    assert "keep_empty=True" in dataset.notes()[0]


@pytest.mark.parametrize("need_target", [True, False])
def test_empty_targets_may_be_kept(need_target, write):
    dataset = open_data(write(FILLERS), ReadOptions(keep_empty=True), need_target=need_target)
    assert list(dataset) == [Example("yes", "yes"), Example("um", ""), Example("uh", "")]
    assert [skip.reason for skip in dataset.skipped] == ["empty row", "empty source"]


def test_keeping_empty_targets_is_remembered_until_an_option_says_otherwise(write):
    remembered = open_data(write(FILLERS), ReadOptions(keep_empty=True)).columns
    assert list(open_data(write("um\t\nuh\t\n"), remembered=remembered)) == [Example("um", ""), Example("uh", "")]
    assert len(list(open_data(write(FILLERS), ReadOptions(keep_empty=False), remembered=remembered))) == 1
