"""Group examples into batches by their lengths, so that little of a batch is padding."""

from collections.abc import Iterator, Sequence, Sized

import numpy as np

from seqlens.core.constants import MAX_TOKENS

# Examples are sorted within pools. Large corpora need them to bound the sort's memory, and small ones, where few
# examples have equal lengths, so that each epoch has other batches.
_BATCHES_IN_A_POOL = 1000
_SMALL_CORPUS_BATCHES = 200
_SMALL_CORPUS_POOLS = 4
_MIN_BATCHES_IN_A_POOL = 4


def cut_batches(widths: np.ndarray, batch_tokens: int, max_examples: int | None) -> Iterator[slice]:
    """Cut a sequence of examples into consecutive batches, and yield the slice of each.

    Args:
        widths: The length of each example's longer side.
        batch_tokens: The limit on a batch's padded size, which is its examples times its greatest width. An example
            that is over the limit by itself gets a batch of its own.
        max_examples: The limit on a batch's examples, if any.
    """
    start = 0
    while start < len(widths):
        max_size = min(max_examples or len(widths), batch_tokens // int(widths[start]) + 1)
        padded_widths = np.maximum.accumulate(widths[start : start + max_size])
        padded_sizes = padded_widths * np.arange(1, len(padded_widths) + 1)
        size = max(1, int(np.count_nonzero(padded_sizes <= batch_tokens)))
        yield slice(start, start + size)
        start += size


def length_order(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the indices that sort examples by their target lengths, and then by their source lengths.

    The source lengths rise and fall in turn, so that neighbours stay alike where the target length changes.
    """
    return np.lexsort((np.where(targets % 2, sources, -sources), targets))


def like_length_batches(
    sources: np.ndarray, targets: np.ndarray, batch_tokens: int, max_examples: int | None, seed: Sequence[int]
) -> list[np.ndarray]:
    """Return the rows of each batch of one epoch. A batch holds examples of like length, and the order is random.

    Args:
        sources: The length of each example's source.
        targets: The length of each example's target.
        batch_tokens: The limit on a batch's padded size.
        max_examples: The limit on a batch's examples, if any.
        seed: The seed of the shuffle, such as the run's seed and the epoch.
    """
    rng = np.random.default_rng(seed)
    widths = np.maximum(sources, targets)
    shuffled = rng.permutation(np.arange(len(widths), dtype=np.uint32))

    pools = np.array_split(shuffled, _count_pools(widths, batch_tokens, max_examples))
    sorted_pools = []
    for index, pool in enumerate(pools):
        pool = pool[length_order(sources[pool], targets[pool])]
        # Every other pool is reversed, so that a batch that spans two of them still has examples of like length.
        if index % 2:
            pool = pool[::-1]
        sorted_pools.append(pool)
    order = np.concatenate(sorted_pools)

    batches = [order[span] for span in cut_batches(widths[order], batch_tokens, max_examples)]
    return [batches[index] for index in rng.permutation(len(batches))]


def random_batches(
    sources: np.ndarray, targets: np.ndarray, batch_tokens: int, max_examples: int | None, seed: Sequence[int]
) -> list[np.ndarray]:
    """Return the rows of each batch as `like_length_batches` does, but whatever their lengths, which costs padding."""
    order = np.random.default_rng(seed).permutation(np.arange(len(sources), dtype=np.uint32))
    widths = np.maximum(sources, targets)
    return [order[span] for span in cut_batches(widths[order], batch_tokens, max_examples)]


def bucket_by_length(
    sources: Sequence[Sized],
    targets: Sequence[Sized],
    batch_tokens: int,
    max_examples: int | None = None,
    max_tokens: int = MAX_TOKENS,
) -> Iterator[list[int]]:
    """Yield the row numbers of batches of like length, in a fixed order.

    Args:
        sources: The tokens of each example's source, with the end token.
        targets: The tokens of each example's target, likewise.
        batch_tokens: The limit on a batch's padded size.
        max_examples: The limit on a batch's examples, if any.
        max_tokens: An example with more tokens on either side is left out.
    """
    if len(sources) == 1 and max(len(sources[0]), len(targets[0])) <= max_tokens:
        yield [0]  # the arrays below would add a tenth to the time of one word
        return
    source_lengths = np.array([len(tokens) for tokens in sources], dtype=int)
    target_lengths = np.array([len(tokens) for tokens in targets], dtype=int)
    widths = np.maximum(source_lengths, target_lengths)
    order = length_order(source_lengths, target_lengths)
    order = order[widths[order] - 1 <= max_tokens]
    for span in cut_batches(widths[order], batch_tokens, max_examples):
        yield order[span].tolist()


def _count_pools(widths: np.ndarray, batch_tokens: int, max_examples: int | None) -> int:
    mean_batch_size = max(1, min(max_examples or len(widths), int(batch_tokens / widths.mean())))
    batch_count = len(widths) // mean_batch_size
    if batch_count < _SMALL_CORPUS_BATCHES:
        return max(1, min(_SMALL_CORPUS_POOLS, batch_count // _MIN_BATCHES_IN_A_POOL))
    return max(1, batch_count // _BATCHES_IN_A_POOL)
