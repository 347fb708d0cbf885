from dataclasses import replace

import numpy as np
import pytest
from phrases.toy import numbered, random_sentences

from seqlens.core.examples import Example
from seqlens.phrases.build import Corpus, build_system
from seqlens.phrases.config import DecoderConfig, PhraseConfig
from seqlens.phrases.language.model import END, score_word
from seqlens.phrases.search.features import DISTORTION, initial_weights
from seqlens.phrases.search.future_cost import FutureCosts, fill_future_costs, future_cost
from seqlens.phrases.search.options import collect_options
from seqlens.phrases.text.punctuation import FREE, WALL, reordering_constraints
from seqlens.phrases.text.tokenizer import PhraseTokenizer


@pytest.fixture(scope="module")
def system():
    """Learned from noisy pairs, so that a phrase has several translations and orders."""
    rng, examples = np.random.default_rng(0), []
    for words in random_sentences(80, 4, 5, seed=0):
        written = [word + 4 * (rng.random() < 0.3) for word in rng.permutation(words) if rng.random() < 0.9]
        examples.append(
            Example(" ".join(f"s{word}" for word in words), " ".join(f"t{word}" for word in written) or "t0")
        )
    tables = {"table": {"longest": 3, "translations": 2}, "language_model": {"order": 3, "classes": 3}}
    config = PhraseConfig.model_validate(tables | {"tokens": {"source": "words", "target": "words"}})
    return build_system(Corpus.of(examples, PhraseTokenizer.learn(examples, config.tokens)), config, None, None)[0]


def phrases_of(system, source):
    """For each span: the ten features, the orientations and the models' tokens of each of its translations."""
    table, words = system.table, source.sentences.words.tolist()
    numbers = {(key >> 32, key & 0xFFFFFFFF): number for number, key in enumerate(table.keys.tolist(), 1)}
    for start in range(len(words)):
        number = 0
        for end in range(start + 1, len(words) + 1):
            number = numbers.get((number, words[end - 1]), -1)
            entries = range(table.firsts[number], table.firsts[number + 1]) if number > 0 else ()
            for entry in entries:
                tokens, count = system.lm_tokens[table.target[entry] :][: table.lengths[entry, 1]], table.counts[entry]
                features = [*table.scores[entry], 1, len(tokens), count == 1, count == 2, *table.unlinked[entry], 0]
                yield start, end, features, table.orientations[entry].astype(float), tokens
            if not entries and end == start + 1:
                yield (
                    start,
                    end,
                    [0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 1],
                    np.log([0.6, 0.2, 0.2] * 2),
                    source.copy_tokens[start:end],
                )


def derivations(phrases, left, last_end, limit):
    if not left:
        yield []
    for phrase in phrases if left else ():
        start, end = phrase[:2]
        near = abs(start - last_end) <= limit and (start == min(left) or end - min(left) <= limit)
        if near and left >= set(range(start, end)):
            yield from ([phrase, *rest] for rest in derivations(phrases, left - set(range(start, end)), end, limit))


def respects(derivation, constraints):
    order = [word for start, end, *_ in derivation for word in range(start, end)]
    return all(
        set(order[:place]) == set(range(word)) if constraints[word] == WALL else order[place - 1 : place] == [word - 1]
        for place, word in enumerate(order)
        if constraints[word] != FREE
    )


def features_of(derivation, words, automaton):
    jumps, before, after = 0, np.zeros(3), np.zeros(3)
    edge = np.zeros(6)
    for last, new in zip([(0, 0, None, edge), *derivation], [*derivation, (words, words + 1, None, edge)], strict=True):
        kind = 0 if new[0] == last[1] else 1 if new[1] == last[0] else 2
        jumps += abs(new[0] - last[1]) * (new[0] < words)
        before[kind] += new[3][kind]
        after[kind] += last[3][3 + kind]
    tokens, language = np.vstack([phrase[4] for phrase in derivation]), []
    for state, stream in zip(automaton.start_states, tokens.T, strict=True):
        language.append(0.0)
        for word in [*stream, END]:
            log_prob, state = score_word(automaton, np.int32(state), np.int32(word))
            language[-1] += log_prob
    own = np.sum([phrase[2] for phrase in derivation], axis=0)
    return tuple(tokens[:, 0]), np.array([*own, jumps, *before, *after, *language])


@pytest.mark.parametrize("limit", [0, 2, 3, 6])
@pytest.mark.parametrize("sentence", ["s0", "s1 s0 s2", "s0 new s3 s0", "s0 s0 s1 s0", "s1 s0 ; s2 s0", "s1 ( s2 ) s3"])
def test_an_unpruned_search_equals_exhaustive_search(system, sentence, limit):
    weights = np.array([*initial_weights(system.language_models).values()])
    weights += np.random.default_rng(len(sentence) + limit).normal(0, 0.2, len(weights))
    source, words = system.encode([sentence.split()], system.new_output_vocabulary()), len(sentence.split())
    best = {}
    for derivation in derivations([*phrases_of(system, source)], set(range(words)), 0, limit):
        if respects(derivation, source.constraints):
            output, features = features_of(derivation, words, system.decoder.automaton)
            best[output] = max(best.get(output, -np.inf), features @ weights)

    decoder = replace(system.decoder, config=DecoderConfig(distortion=limit))
    (found,) = decoder.decode(source, weights, beam=1000, nbest=20)
    assert found.scores == pytest.approx(sorted(best.values(), reverse=True)[:20], abs=1e-4)
    assert found.features @ weights == pytest.approx(found.scores, abs=1e-4)
    outputs = np.split(found.outputs.words, found.outputs.starts[1:-1])
    assert [best[tuple(output)] for output in outputs] == pytest.approx(found.scores, abs=1e-4)


def test_punctuation_never_leads_the_narrowest_search_into_a_dead_end(system):
    weights = np.array([*initial_weights(system.language_models).values()])
    weights[DISTORTION] = 1  # jumps wherever it may
    spellings = ["s0", '"', "s1", "s2", "."]
    sentences = [[spellings[word] for word in words] for words in random_sentences(200, 5, 14, seed=5)]
    found = system.decoder.decode(system.encode(sentences, system.new_output_vocabulary()), weights, beam=1, nbest=1)
    for tokens, each in zip(sentences, found, strict=True):
        ends = each.source_starts + np.where(each.entries < 0, 1, system.table.lengths[each.entries, 0])
        assert sorted(word for span in zip(each.source_starts, ends, strict=True) for word in range(*span)) == [
            *range(len(tokens))
        ]
        assert respects(zip(each.source_starts, ends, strict=True), reordering_constraints(tokens))


def test_the_future_score_is_that_of_the_best_cover_of_the_gaps(system):
    weights = np.array([*initial_weights(system.language_models).values()])
    source = system.encode([["s0", "s1", "s0", "s0", "s2", "s0", "s1"]], system.new_output_vocabulary())
    options = collect_options(source, system.table, system.lm_tokens, system.decoder.automaton, weights, 3, 20)

    def best(start, end):
        fitting = [
            (span % 3 + 1, value)
            for span, value in zip(options.span, options.estimate, strict=True)
            if span // 3 == start
        ]
        return max(value + best(start + n, end) for n, value in fitting if start + n <= end) if start < end else 0

    future = FutureCosts(np.empty((8, 7)), np.empty(8))
    fill_future_costs(options, 0, 7, future)
    assert future_cost(future, 1, 0b0100) == pytest.approx(best(1, 3) + best(4, 7))


def test_a_sentence_is_translated_the_same_alone_and_among_others(system):
    weights = np.array([*initial_weights(system.language_models).values()])
    sentences = [[f"s{word}" for word in words] for words in random_sentences(12, 5, 90, seed=4)]
    source = system.encode([*sentences, []], system.new_output_vocabulary())
    together = system.decoder.decode(source, weights, beam=5, nbest=3)
    for row, found in enumerate(together):
        (alone,) = system.decoder.decode(source.select(np.array([row])), weights, beam=5, nbest=3)
        assert np.array_equal(alone.scores, found.scores) and np.array_equal(alone.outputs.words, found.outputs.words)
    assert together[-1].outputs.starts.tolist() == numbered([[]]).starts.tolist()
