import math
from collections import Counter
from functools import cache

import numpy as np
import pytest
from phrases.toy import numbered, random_sentences

from seqlens import SeqlensError
from seqlens.phrases.language.arpa import arpa_text, read_arpa
from seqlens.phrases.language.classes import word_classes
from seqlens.phrases.language.kneser_ney import estimate_kneser_ney
from seqlens.phrases.language.model import END, RESERVED, START, Automaton, score_word
from seqlens.phrases.sentences import Vocabulary

WORDS = [*RESERVED, "|||", "<s>", "&amp;", " ", "l'", "\\end\\", "犬", *(f"w{number}" for number in range(150))]
TEXT = random_sentences(400, len(WORDS) - 5, 9, seed=0, first=len(RESERVED))
UNSEEN = [*random_sentences(40, len(WORDS) - 3, 9, seed=1, first=len(RESERVED)), [], [len(WORDS) - 1, 0], *TEXT[:20]]
PRUNED = """made elsewhere

\\data\\
ngram 1=4
ngram 2=2
ngram 3=1

\\1-grams:
-1 </s>
-99 <s> -0.5
-0.5 a -0.25
-0.75 b -0.125

\\2-grams:
-0.25 <s> a -0.0625
-0.125 b a -0.5

\\3-grams:
-0.5 <s> a b

\\end\\
"""


def log_probs(model, sentence):
    automaton = Automaton.of([model])
    state, found = automaton.start_states[0], []
    for word in [*sentence, END]:
        log_prob, state = score_word(automaton, np.int32(state), np.int32(word))
        found.append(log_prob)
    return found


@pytest.mark.parametrize(("text", "order"), [(TEXT, 2), (TEXT, 4), (TEXT[:1], 3), ([[3]], 5)])
def test_probabilities_sum_to_one_in_every_state(text, order):
    model = estimate_kneser_ney(numbered(text), order, len(WORDS))
    automaton, words = Automaton.of([model]), np.arange(len(WORDS), dtype=np.int32)
    for state in np.arange(0, len(model.word), 1 + len(model.word) // 150, dtype=np.int32):
        assert sum(math.exp(score_word(automaton, state, word)[0]) for word in words) == pytest.approx(1, abs=1e-5)


def test_it_equals_the_definition_of_modified_kneser_ney():
    order, framed = 3, [(START, *sentence, END) for sentence in TEXT]
    raw = Counter(each[i : i + n] for each in framed for n in range(1, order + 1) for i in range(len(each) - n + 1))
    counts = Counter(gram[1:] for gram in raw if len(gram) > 1)
    counts.update({gram: n for gram, n in raw.items() if len(gram) == order or (gram[0] == START and len(gram) > 1)})

    @cache
    def discount(length, count):
        n = Counter(each for gram, each in counts.items() if len(gram) == length)
        k = min(count, 3)
        return count and k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k]

    def probability(gram):
        if not gram:
            return 1 / (len(WORDS) - 1)
        seen = [counts[*gram[:-1], word] for word in range(len(WORDS))]
        spared = sum(discount(len(gram), count) for count in seen) * probability(gram[1:])
        own = counts[gram] - discount(len(gram), counts[gram])
        return (own + spared) / sum(seen) if any(seen) else probability(gram[1:])

    model = estimate_kneser_ney(numbered(TEXT), order, len(WORDS))
    for sentence in UNSEEN[::3]:
        words = (START, *sentence, END)
        expected = [probability(words[max(0, end - order) : end]) for end in range(2, len(words) + 1)]
        assert np.exp(log_probs(model, sentence)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("order", [2, 5])
def test_kenlm_gives_our_arpa_file_the_same_scores(order, tmp_path):
    kenlm = pytest.importorskip("kenlm", reason="`make test` builds KenLM only if there is a C++ compiler")
    from seqlens.phrases.escaping import escape

    model = estimate_kneser_ney(numbered(TEXT), order, len(WORDS))
    (tmp_path / "lm.arpa").write_text("".join(arpa_text(model, WORDS)), encoding="utf-8")
    theirs = kenlm.Model(str(tmp_path / "lm.arpa"))
    for sentence in UNSEEN:
        scores = theirs.full_scores(" ".join(escape(WORDS[word]) if word else "unheard" for word in sentence))
        assert log_probs(model, sentence) == pytest.approx([score * math.log(10) for score, *_ in scores], abs=1e-4)


def test_writing_and_reading_changes_nothing():
    model, vocabulary = estimate_kneser_ney(numbered(TEXT), 4, len(WORDS)), Vocabulary([*RESERVED, *WORDS[:2:-1]])
    read = read_arpa("".join(arpa_text(model, WORDS)).split("\n"), "lm.arpa", vocabulary)
    assert set(vocabulary) == set(WORDS)
    for sentence in UNSEEN:
        renumbered = [vocabulary[WORDS[word]] for word in sentence]
        assert log_probs(read, renumbered) == pytest.approx(log_probs(model, sentence), abs=1e-5)


def test_a_pruned_model_from_elsewhere_backs_off_as_arpa_defines():
    vocabulary = Vocabulary(RESERVED)
    model = read_arpa(PRUNED.splitlines(), "lm.arpa", vocabulary)
    scores = np.array(log_probs(model, [vocabulary[word] for word in ("a", "b", "a", "a", "new")])) / math.log(10)
    assert scores == pytest.approx([-0.25, -0.5, -0.125, -0.5 - 0.25 - 0.5, -0.25 - 100, -1], abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "", "no line"),
        ("\\end\\", "", "ends too soon"),
        ("ngram 2=2", "ngram 2=3", "has 2 2-grams and declares 3"),
        ("-0.5 a -0.25", "nan a", "line 11"),
        ("-0.5 <s> a b", "-0.5 a a b", "line 19: the start"),
        ("-1 </s>", "-1 c", "no 1-gram </s>"),
    ],
)
def test_a_damaged_file_is_refused(old, new, message):
    with pytest.raises(SeqlensError, match=message):
        read_arpa(PRUNED.replace(old, new).splitlines(), "lm.arpa", Vocabulary(RESERVED))


def test_words_that_share_their_places_share_a_class():
    groups = np.arange(3, 18).reshape(3, 5)
    rng = np.random.default_rng(0)
    classes = word_classes(numbered([[rng.choice(group) for group in groups] for _ in range(300)]), 18, 3)
    assert sorted(map(set, classes[groups].tolist()), key=min) == [{3}, {4}, {5}]
