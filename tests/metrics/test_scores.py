import pytest
import sacrebleu

from seqlens.metrics.bleu import Bleu
from seqlens.metrics.scores import Accuracy, Chrf, EditError, TokenAccuracy

OUTPUTS = ["K AE T", "D AA G", "F IH"]
REFERENCES = [["K AE T"], ["D AO G", "D AA G"], ["F IH SH IY"]]


def test_scores_take_the_nearest_reference():
    assert Accuracy()(OUTPUTS, REFERENCES) == pytest.approx(200 / 3)
    assert TokenAccuracy("symbols")(OUTPUTS, REFERENCES) == pytest.approx(80)
    assert EditError("symbols")(OUTPUTS, REFERENCES) == pytest.approx(20)


def test_errors_are_counted_in_the_models_units():
    assert EditError("characters")(["cat"], [["cart"]]) == 25
    assert EditError("words")(["cat"], [["cart"]]) == 100


def test_bleu_and_chrf_are_sacrebleus_with_uneven_numbers_of_references():
    outputs = ["The cat sat on the mat.", "A dog runs in the park."]
    references = [["The cat sat on a mat."], ["The dog runs in a park.", "A dog runs in the big park."]]
    repeated = [[given[0] for given in references], [given[-1] for given in references]]
    assert Bleu()(outputs, references) == pytest.approx(sacrebleu.corpus_bleu(outputs, repeated).score)
    assert Chrf()(outputs, references) == pytest.approx(sacrebleu.corpus_chrf(outputs, repeated).score)
