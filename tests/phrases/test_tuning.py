import numpy as np
import pytest
from phrases.toy import numbered, random_sentences
from sacrebleu.metrics import BLEU

from seqlens.phrases.tuning.bleu import bleu, bleu_statistics
from seqlens.phrases.tuning.mert import NBestPool, line_search, optimize_weights

SENTENCES, CANDIDATES = 30, 12
OUTPUTS = random_sentences(SENTENCES * CANDIDATES, 3, 12, seed=0)
REFERENCES = [random_sentences(2, 3, 12, seed=row + 1) for row in range(SENTENCES)]
TIMES = np.ones(SENTENCES, np.int64)


@pytest.fixture(scope="module")
def pool():
    statistics = [
        bleu_statistics(numbered(OUTPUTS[row * CANDIDATES :][:CANDIDATES]), numbered(references))
        for row, references in enumerate(REFERENCES)
    ]
    features = np.random.default_rng(0).normal(size=(4, len(OUTPUTS))).astype(np.float32)
    return NBestPool(np.arange(0, len(OUTPUTS) + 1, CANDIDATES), features, np.vstack(statistics))


def bleu_of_best(pool, scores):
    return bleu(
        pool.statistics[pool.starts[:-1] + scores.reshape(SENTENCES, -1).argmax(axis=1)].sum(axis=0, dtype=float)
    )


def test_the_statistics_are_those_of_sacrebleu(pool):
    def spelled(sentences):
        return [" ".join(map(str, sentence)) for sentence in sentences]

    theirs = BLEU(tokenize="none").corpus_score(
        spelled(OUTPUTS[::CANDIDATES]), [*map(spelled, zip(*REFERENCES, strict=True))]
    )
    totals = pool.statistics[::CANDIDATES].sum(axis=0, dtype=float)
    assert totals.tolist() == [*theirs.counts, *theirs.totals, theirs.ref_len]
    assert bleu(totals) == pytest.approx(theirs.score, abs=0.05)


def test_the_line_search_finds_the_best_step_of_a_fine_grid(pool):
    scores, slopes = 0.1 * pool.features[0], pool.features[1]
    step, reached = line_search(pool, scores, slopes, TIMES, preferred_step=0.0, stiffness=0.0)
    assert reached == pytest.approx(bleu_of_best(pool, scores + step * slopes))
    assert reached == pytest.approx(
        max(bleu_of_best(pool, scores + each * slopes) for each in np.linspace(-0.3, 0.3, 3001))
    )


def test_mert_finds_the_feature_that_tells_good_from_bad(pool):
    features = pool.features.copy()
    features[2] = [bleu(row.astype(float)) / 10 for row in pool.statistics]
    pool, start = pool._replace(features=features), np.array([0.4, 0.3, -0.1, 0.2])
    weights = optimize_weights(pool, start, TIMES, 0.0, np.random.default_rng(0))
    assert (
        bleu_of_best(pool, weights @ features)
        >= bleu_of_best(pool, features[2]) - 1
        > 2 * bleu_of_best(pool, start @ features)
    )
    held = optimize_weights(pool, start, TIMES, 1e6, np.random.default_rng(0))
    assert weights[2] > 0.2 and held == pytest.approx(start, abs=0.02)
