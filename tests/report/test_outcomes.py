import pytest

from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.report.format import marked_text, percent, visible
from seqlens.report.outcomes import Outcome, choose_examples, common_errors


def outcome(output, *references, units="words"):
    candidate = Candidate(output, -1.0, -1.0, output.split(), [], None, False)
    return Outcome(Example(output), list(references), Prediction([candidate]), units)


def test_differences_from_the_nearest_reference_are_marked():
    output, reference = outcome("a cat sat", "dogs do not sit here", "the cat sat down").marked()
    assert output == [("a", True), (" ", False), ("cat sat", False)]
    assert reference == [("the", True), (" ", False), ("cat sat", False), (" ", False), ("down", True)]
    assert outcome("ab", "a b", units="characters").marked()[1] == [("a", False), (" ", True), ("b", False)]


def test_lost_indentation_is_marked_and_the_texts_keep_their_layout():
    output, reference = outcome("if a:\n b", "if a:\n    b").marked()
    assert output == [("if a:", False), ("\n ", True), ("b", False)]
    assert reference == [("if a:", False), ("\n    ", True), ("b", False)]
    assert marked_text("\n  ") == "↵\n␣␣"


def test_an_output_that_accuracy_counts_as_wrong_always_shows_an_edit():
    assert outcome("x = 1 # one", "x = 1  # one").edits == [(" ", None)]
    assert outcome("oh", "").edits == [(None, "oh")]
    assert not outcome("", "").edits


def test_errors_are_counted_and_shown_in_their_plainest_instance():
    outcomes = [outcome("x b y", "a b"), outcome("x c", "a c"), outcome("b", "b")]
    errors = [(error.reference, error.output, error.count, error.instance) for error in common_errors(outcomes)]
    assert errors == [("a", "x", 2, outcomes[1]), (None, "y", 1, outcomes[0])]


def test_no_example_is_shown_twice_and_no_right_one_is_called_worst():
    outcomes = [outcome("x y", "a b"), outcome("a y", "a b"), *(outcome(str(n), str(n)) for n in range(10))]
    chosen = choose_examples(outcomes)
    assert chosen["Worst"] == outcomes[:2]
    assert not any(best.edits for best in chosen["Best"])
    assert len({id(shown) for group in chosen.values() for shown in group}) == 12


@pytest.mark.parametrize(
    ("token", "shown"), [(" a\t", "␣a⇥"), ("\u00a0", "‹00A0›"), ("\u0303", "◌\u0303"), ("", "∅"), ("ɑ̃", "ɑ̃")]
)
def test_every_token_shows_something(token, shown):
    assert visible(token) == shown


def test_lone_jamo_are_shown_as_letters_with_finals_set_apart():
    assert [visible(jamo) for jamo in "\u1102\u1161\u11ab\u115f"] == ["ㄴ", "ㅏ", "-ㄴ", "\u115f"]


def test_rounding_never_claims_all_or_none():
    assert [percent(fraction) for fraction in (0.0, 0.001, 0.5, 0.999, 1.0)] == ["0%", "<1%", "50%", ">99%", "100%"]


def test_outputs_that_stop_early_or_loop_are_told_from_other_errors():
    def faults(output):
        candidate = Candidate(output, 0.0, 0.0, [], [], None, False)
        outcome = Outcome(Example("x"), ["abcdefghij"], Prediction([candidate]), "characters")
        return outcome.stops_early, outcome.loops

    assert faults("abcdef") == (True, False)
    assert faults("abcdededededede") == (False, True)
    assert faults("abcdefghijklmno") == faults("abcdefghi") == (False, False)
