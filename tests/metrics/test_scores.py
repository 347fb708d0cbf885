import pytest
import sacrebleu

from seqlens.metrics.scores import accuracy, applicable_metrics, bleu, chrf, edit_error, token_accuracy

OUTPUTS = ["K AE T", "D AA G", "F IH"]
REFERENCES = [["K AE T"], ["D AO G", "D AA G"], ["F IH SH IY"]]


def test_scores_take_the_nearest_reference():
    assert accuracy(OUTPUTS, REFERENCES, "symbols") == pytest.approx(200 / 3)
    assert token_accuracy(OUTPUTS, REFERENCES, "symbols") == pytest.approx(80)
    assert edit_error(OUTPUTS, REFERENCES, "symbols") == pytest.approx(20)


def test_errors_are_counted_in_the_models_units():
    assert edit_error(["cat"], [["cart"]], "characters") == 25
    assert edit_error(["cat"], [["cart"]], "words") == 100


def test_bleu_and_chrf_are_sacrebleus_with_uneven_numbers_of_references():
    outputs = ["The cat sat on the mat.", "A dog runs in the park."]
    references = [["The cat sat on a mat."], ["The dog runs in a park.", "A dog runs in the big park."]]
    repeated = [[given[0] for given in references], [given[-1] for given in references]]
    assert bleu(outputs, references, "words") == pytest.approx(sacrebleu.corpus_bleu(outputs, repeated).score)
    assert chrf(outputs, references, "words") == pytest.approx(sacrebleu.corpus_chrf(outputs, repeated).score)


def test_bleu_is_left_out_where_it_is_always_zero():
    assert "bleu" not in applicable_metrics([["cats"], ["two words"]])
    assert "bleu" in applicable_metrics([["cats"], ["all of four words"]])
