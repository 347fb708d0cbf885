import json
import subprocess
import sys

import pytest
from metrics.sentences import SENTENCES, Lookup
from sacrebleu.metrics import BLEU, CHRF

from seqlens.core.examples import Example
from seqlens.core.predictor import SearchOptions
from seqlens.metrics import bleu
from seqlens.metrics.evaluation import evaluate
from seqlens.metrics.scoring import Scoring
from seqlens.metrics.significance import resample


def evaluation_of(pairs, units="words"):
    examples = [Example(str(row), reference) for row, (reference, _) in enumerate(pairs)]
    model = Lookup({str(row): output for row, (_, output) in enumerate(pairs)}, units)
    return evaluate(model, examples, SearchOptions())


@pytest.mark.parametrize("units", ["words", "symbols", "characters"])
@pytest.mark.parametrize("language", SENTENCES)
def test_bleu_is_sacrebleus_with_the_tokenizer_of_the_script(language, units):
    tokenizer, pairs = SENTENCES[language]
    if not bleu.is_installed(tokenizer):
        pytest.skip("MeCab is not installed")
    references, outputs = zip(*pairs, strict=True)
    theirs = BLEU(tokenize=tokenizer)
    expected = theirs.corpus_score(outputs, [references]).score

    evaluation = evaluation_of(pairs, units)
    scores = evaluation.as_json()
    assert scores["bleu"] == pytest.approx(expected) and expected > 30
    assert scores["bleu_signature"] == str(theirs.get_signature())
    assert scores["chrf"] == pytest.approx(CHRF().corpus_score(outputs, [references]).score)
    assert resample(evaluation.scoring, "bleu", outputs).score == pytest.approx(expected)
    assert 0 < scores["edit_error"] < 45


def test_several_references_give_the_figure_of_the_command_line(tmp_path):
    first, outputs = zip(*SENTENCES["chinese"][1], strict=True)
    second = ["他们今天坐火车去北京。", first[1], "那家饭馆离学校很远。"]
    # The first row comes again, and sacreBLEU's command line scores it again.
    columns = {"source": ["a", "b", "c"], "output": outputs, "first": first, "second": second}
    columns = {name: [*texts, texts[0]] for name, texts in columns.items()}
    for name, texts in columns.items():
        (tmp_path / name).write_text("\n".join(texts) + "\n", encoding="utf-8")
    command = [sys.executable, "-m", "sacrebleu", "first", "second", "-i", "output", "-tok", "zh", "-w", "6"]
    theirs = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)

    examples = []
    for row, source in enumerate(columns["source"]):
        examples += [Example(source, columns[name][row], line=row + 1) for name in ("first", "second")]
    scores = evaluate(Lookup(dict(zip("abc", outputs, strict=True))), examples, SearchOptions()).as_json()
    assert scores["bleu"] == pytest.approx(theirs["score"], abs=1e-5)
    assert scores["bleu_signature"] == theirs["signature"]


def test_a_repeated_input_counts_once_and_the_figure_by_row_is_logged(caplog):
    caplog.set_level("INFO")
    rows = [("a", "the cat sat on the mat"), ("a", "a cat was on the mat"), ("b", "dogs bark all day long")]
    answers = {"a": "a cat sat on the mat", "b": "dogs bark all day"}
    scores = evaluate(Lookup(answers), [Example(*row) for row in rows], SearchOptions()).as_json()

    grouped = BLEU().corpus_score(list(answers.values()), [[rows[0][1], rows[2][1]], [rows[1][1], None]])
    by_row = BLEU().corpus_score([answers[source] for source, _ in rows], [[target for _, target in rows]])
    assert scores["bleu"] == pytest.approx(grouped.score) and scores["bleu_signature"].startswith("nrefs:var|")
    assert f"Row by row it is {by_row.score:.2f} (nrefs:1|" in caplog.text


def test_the_tokenizer_is_chosen_for_the_set_and_not_for_a_part():
    references = [reference for reference, _ in SENTENCES["chinese"][1]] * 3 + ["This line was left in English."]
    scoring = Scoring([Example(str(row), text) for row, text in enumerate(references)], "words")
    assert "|tok:zh|" in scoring.bleu_signature([len(references) - 1])

    english = [reference for reference, _ in SENTENCES["english"][1]] * 3 + [references[0]]
    assert bleu.tokenizer_for_script(english) == "13a"


def test_without_mecab_japanese_is_scored_by_characters_with_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(bleu, "find_spec", lambda name: None)
    assert "|tok:char|" in evaluation_of(SENTENCES["japanese"][1]).bleu_signature
    assert "[japanese]" in caplog.text

    caplog.clear()
    assert "bleu" not in evaluation_of([("ねこ", "ねこ"), ("いぬ", "いす")]).scores
    assert not caplog.text


def test_word_segmentation_is_not_scored_by_a_tokenizer_that_ignores_spaces():
    example = Example("他们明天坐火车去北京", "他们 明天 坐 火车 去 北京")
    scores = evaluate(Lookup({example.source: "他们 明天 坐 火 车去 北京"}), [example], SearchOptions()).scores
    assert scores["bleu"] < 50 and scores["edit_error"] == pytest.approx(100 * 2 / 6)


def test_only_the_signature_is_not_a_number():
    scores = evaluation_of(SENTENCES["chinese"][1]).as_json()
    buckets = scores.pop("by_length") + scores.pop("by_target_length")
    del scores["bleu_signature"]
    assert all(isinstance(value, int | float) for table in [scores, *buckets] for value in table.values())
