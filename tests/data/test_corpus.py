import numpy as np
import pytest
from helpers import reversal_pairs

from seqlens.core.batch import pad
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.data import splits
from seqlens.data.augment import copied_share, with_variants
from seqlens.data.batching import like_length_batches
from seqlens.data.corpus import Corpus, write_corpus
from seqlens.data.splits import DataSplits
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.config import TokensConfig

EXAMPLES = [Example(*pair, line=line) for line, pair in enumerate(reversal_pairs(300), 1)]


@pytest.mark.parametrize("sample", [50, 10_000], ids=["streamed", "in memory"])
def test_no_source_is_on_both_sides_of_the_split_and_no_pair_is_lost(sample, monkeypatch):
    monkeypatch.setattr(splits, "_SAMPLE_EXAMPLES", sample)
    examples = [Example(example.source, f"{example.target}{n}") for n in range(3) for example in EXAMPLES]
    data = DataSplits(examples, None, "pairs")
    held = {example.source for example in data.valid}
    assert 80 <= len(data.valid) <= 90
    assert not held & {example.source for example in [*data, *data.sample]}
    assert sorted(each.target for each in [*data, *data.valid]) == sorted(each.target for each in examples)
    assert data.size == len(list(data))


def test_two_sources_can_be_split_and_one_cannot():
    assert len(DataSplits(EXAMPLES[:2], None, "pairs").valid) == 1
    with pytest.raises(SeqlensError, match="give `valid`"):
        DataSplits([EXAMPLES[0]] * 5, None, "pairs")


def test_overlap_with_given_validation_data_is_counted():
    assert DataSplits(EXAMPLES[:200], EXAMPLES[190:], "pairs").overlap == 10


def test_the_corpus_gives_back_its_examples_and_counts_those_too_long(tmp_path):
    tokenizers = Tokenizers.fit(TokensConfig(), EXAMPLES, EXAMPLES, joint=False)
    losses = write_corpus(tmp_path, EXAMPLES, tokenizers, max_tokens=5)
    kept, long = ([each for each in EXAMPLES if (len(each.source) > 5) == over] for over in (False, True))
    assert (len(losses.long_lengths), losses.first_lines) == (len(long), [each.line for each in long[:5]])
    rows = [len(kept) - 1, 0, 7]
    batch = Corpus(tmp_path).batch(np.array(rows))
    assert batch.sources["source"].equal(pad([tokenizers.encode_source(kept[row]) for row in rows]))
    assert batch.target.equal(pad([tokenizers.encode_target(kept[row]) for row in rows]))


def test_an_epoch_has_every_example_once_in_batches_with_little_padding():
    chance = np.random.default_rng(0)
    sources = chance.integers(5, 30, 20_000)
    targets = sources + chance.integers(-3, 4, len(sources))
    sources[17] = 5000
    batches = like_length_batches(sources, targets, 1000, None, (1, 0))
    assert sorted(np.concatenate(batches)) == list(range(len(sources)))
    assert [list(rows) for rows in batches if len(rows) * np.maximum(sources, targets)[rows].max() > 1000] == [[17]]
    padded = sum(len(rows) * (sources[rows].max() + targets[rows].max()) for rows in batches)
    assert padded < 1.05 * (sources.sum() + targets.sum())
    next_epoch = like_length_batches(sources, targets, 1000, None, (1, 1))
    assert {frozenset(rows) for rows in batches} & {frozenset(rows) for rows in next_epoch} == {frozenset([17])}


def test_variants_change_a_copied_stem_alike_on_both_sides_and_leave_the_ending():
    example = Example("kütüphane", "kütüphaneleri", "N;PL")
    first, *variants = with_variants([example], [example], 20, seed=0)
    assert first == example
    assert len({variant.source for variant in variants}) > 10
    for variant in variants:
        assert (variant.target, variant.features) == (variant.source + "leri", "N;PL")
        assert variant.source.endswith("ane")
    assert (copied_share([example]), copied_share(EXAMPLES)) == (1, 0)
