import json

import pandas as pd
import pytest
from scripted import scripted

from seqlens import SeqlensError
from seqlens.data.readers import Columns


@pytest.mark.parametrize(
    "lexicon",
    [
        {"abc": "X Y"},
        {"abc": ["X Y", "Z"]},
        [("abc", "X Y")],
        {"source": ["abc"], "target": ["X Y"]},
        pd.DataFrame({"source": ["abc"], "target": ["X Y"]}),
    ],
)
def test_a_listed_input_gets_its_answer_and_the_others_the_models(trained, lexicon):
    assert trained.predict(["abc", "", "fed"], lexicon=lexicon) == ["X Y", "", *trained.predict(["fed"])]


def test_several_answers_are_the_candidates_with_the_commonest_first(trained):
    lexicon = [("abc", "A"), ("abc", "B"), ("abc", "C"), ("abc", "B")]
    (found,) = trained.search(["abc"], nbest=5, lexicon=lexicon)
    assert [candidate.text for candidate in found.candidates] == ["B", "A", "C"]
    assert (found.confidence, found.candidates[0].log_prob) == (1, 0)
    assert trained.predict(["abc"], lexicon=lexicon, min_confidence=1) == ["B"]


def test_an_input_that_the_model_cannot_read_is_answered_without_a_warning(trained, caplog):
    lexicon = {"日本": "JAPAN", "a" * 3000: "LONG"}
    assert trained.predict(list(lexicon), lexicon=lexicon) == ["JAPAN", "LONG"]
    assert not caplog.text


def test_case_counts_unless_the_model_or_the_lexicon_has_none(trained):
    assert trained.predict(["Abc", "ABC", "abc"], lexicon={"abc": "x", "ABC": "y"})[1:] == ["y", "x"]
    assert trained.predict(["Abc", "àbc"], lexicon={"abc": "x"}) == ["x", *trained.predict(["àbc"])]
    assert scripted().predict(["the", "The"], lexicon={"the": "x"}) == ["x", "Le"]
    assert scripted().predict(["the", "The"], lexicon={"THE": "x"}) == ["x", "x"]


def test_features_are_part_of_the_input():
    model = scripted(columns=Columns(features=3))
    inputs = [("dog", "N;PL"), ("dog", "PL,N"), ("dog", "N;SG")]
    for lexicon in ([("dog", "dogs", "N;PL")], {("dog", "N;PL"): "dogs"}):
        assert model.predict(inputs, lexicon=lexicon) == ["dogs", "dogs", "chien"]
    with pytest.raises(SeqlensError, match=r"Cannot read `lexicon`\. Features are needed"):
        model.predict(inputs, lexicon=[("dog", "dogs")])


def test_a_sentence_of_a_split_input_is_looked_up_too():
    found = scripted().predict(
        ["Hello there! The dog sees."], lexicon={"Hello there!": "Salut !"}, split_sentences=True
    )
    assert found == ["Salut ! Le chien voit."]


def test_a_dict_that_could_be_columns_is_refused(trained):
    with pytest.raises(SeqlensError, match="Give pairs"):
        trained.predict(["abc"], lexicon={"abc": ["A", "B"], "fed": ["C", "D"]})


def test_the_commands_read_a_pronouncing_dictionary_and_the_training_file(trained, pairs_file, write, cli):
    lexicon = write(";;; comment\nABC  EY1 B IY1 S IY1\nABC(1)  AE1 B K\nBAD  B AE1 D\nCAB  K AE1 B\n", "words.dict")
    inputs = write("abc\n", "in.txt")
    status, out, _ = cli("predict", trained.path, inputs, "--lexicon", lexicon, "--nbest", 3)
    assert (status, [each["text"] for each in json.loads(out)["nbest"]]) == (0, ["EY1 B IY1 S IY1", "AE1 B K"])

    status, out, err = cli("evaluate", trained.path, pairs_file, "--lexicon", pairs_file, "--json")
    assert (status, json.loads(out)["accuracy"]) == (0, 100)
    assert "The lexicon answered 600 of the 600 inputs" in err

    for flags in (["--lexicon", lexicon, "--out", lexicon], ["--lexicon", "absent.tsv"], ["--glossary", "-"]):
        assert cli("predict", trained.path, inputs, *flags)[0] != 0
    assert lexicon.read_text().startswith(";;;")
