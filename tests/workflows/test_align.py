import pytest
from helpers import write_pairs
from phrases.toy import shuffled_pairs

import seqlens
from seqlens.metrics.alignment import alignment_scores, parse_gold

PAIRS, PLANTED = shuffled_pairs(300)


def spelled(rows, base=0):
    return "".join(" ".join(f"{i + base}-{j + base}" for i, j in links) + "\n" for links in rows)


@pytest.fixture
def data(tmp_path):
    return write_pairs(tmp_path / "pairs.tsv", PAIRS)


def test_the_scores_follow_och_and_ney():
    gold = [parse_gold("1-1 2-2 2p3 3?3", 1, ""), parse_gold("1-1-S 1-2-P 2-2", 1, "")]
    scores = alignment_scores([{(0, 0), (1, 2), (2, 0)}, {(0, 0), (0, 1)}], gold)
    assert scores == pytest.approx({"precision": 100 * 4 / 5, "recall": 100 * 2 / 4, "aer": 100 * (1 - 6 / 9)})


def test_each_row_gets_a_line_over_its_words_as_given(tmp_path, cli):
    rows = [("S1,  s2 ||| (s3)", "t1 t2. ||| T3"), ("", "t1"), *PAIRS, *[("|||", "|||")] * 3]
    for side, name in enumerate(("a.txt", "b.txt")):
        (tmp_path / name).write_text("".join(row[side] + "\n" for row in rows))
    status, out, _ = cli("align", tmp_path / "a.txt", tmp_path / "b.txt")
    assert status == 0 and out == "0-0 1-1 2-2 3-3\n\n" + spelled(PLANTED) + "0-0\n" * 3


@pytest.mark.parametrize(("rows", "note"), [(slice(None), ""), (slice(40), "first 40"), (slice(-40, None), "last 40")])
def test_gold_links_are_matched_to_their_pairs(rows, note, data, tmp_path, cli):
    (tmp_path / "gold").write_text(spelled(PLANTED[rows], base=1) + "\n")
    status, out, err = cli("align", data, "--gold", tmp_path / "gold", "--gold-base", 1)
    assert (
        status == 0 and out == spelled(PLANTED) and note in err and "precision 100.00  recall 100.00  AER 0.00" in err
    )


def test_extra_pairs_teach_but_get_no_lines(data, tmp_path, cli):
    few = write_pairs(tmp_path / "few.tsv", PAIRS[:3])
    (tmp_path / "gold").write_text(spelled(PLANTED[:3]))
    status, out, _ = cli("align", few, "--extra", data, "--gold", tmp_path / "gold", "--output", tmp_path / "links")
    assert status == 0 and out.endswith("AER 0.00\n") and (tmp_path / "links").read_text() == spelled(PLANTED[:3])


@pytest.mark.parametrize(
    ("gold", "flags", "message"),
    [
        (spelled(PLANTED, base=1), [], "try --gold-base 1"),
        (spelled(PLANTED), ["--gold-base", 1], "Use --gold-base 0"),
        (spelled(PLANTED) + "0-0\n", [], "only 300 pairs"),
        ("0-0\n0:1\n", [], "line 2: '0:1' is not a link"),
        ("\n\n", [], "holds no links"),
        ("0-0\n", ["--set", "alignment.hmms=1"], "Did you mean alignment.hmm?"),
    ],
    ids=range(6),
)
def test_mistakes_are_named(gold, flags, message, data, tmp_path, cli):
    (tmp_path / "gold").write_text(gold)
    status, out, err = cli("align", data, "--gold", tmp_path / "gold", *flags)
    assert (status, out) == (1, "") and message in err


def test_the_input_is_never_overwritten(data, cli):
    before = data.read_bytes()
    assert cli("align", data, "--output", data)[0] == 1 and data.read_bytes() == before


def test_a_phrase_based_model_links_new_pairs(translator):
    pairs = [("The red bird sees Zoe.", "L'oiseau rouge voit Zoe.")]
    assert seqlens.align(pairs, model=translator).links == [[(0, 0), (1, 1), (2, 0), (3, 2), (4, 3)]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "try `gold_base=1`"),
        ({"gold_base": 2}, "`gold_base` must be 0 or 1"),
        ({"prefix": "translate: "}, "`prefix` and the languages are for a model. Give `model` too"),
        ({"model": "unread", "symmetrize": "union"}, "`extra`, `symmetrize` and `settings` are for the aligner"),
    ],
)
def test_a_python_call_is_told_of_arguments_and_not_of_flags(arguments, message, tmp_path):
    (tmp_path / "gold").write_text(spelled(PLANTED, base=1))
    with pytest.raises(seqlens.SeqlensError, match=message):
        seqlens.align(PAIRS, gold=tmp_path / "gold", **arguments)
