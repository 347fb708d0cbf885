"""The definitions as plain loops over unpadded examples, against which the tensor code is tested."""

from collections import defaultdict
from statistics import fmean

import torch
from analysis.planted import distance_bias


def fit(sequences):
    """Equations 7 and 8, on a list of (tokens, states)."""
    by_position, by_token = defaultdict(list), defaultdict(list)
    for _, states in sequences:
        for position, state in enumerate(states):
            by_position[position].append(state.double())
    temporal = {position: sum(states) / len(states) for position, states in by_position.items()}
    for tokens, states in sequences:
        for position, (token, state) in enumerate(zip(tokens.tolist(), states, strict=True)):
            by_token[token].append(state - temporal[position])
    return temporal, {token: sum(rests) / len(rests) for token, rests in by_token.items()}


def split(fitted, tokens, states):
    """Equations 9 and 10: the three components at each position."""
    temporal, of_input = fitted
    parts = []
    for position, (token, state) in enumerate(zip(tokens.tolist(), states, strict=True)):
        mu = temporal[min(position, max(temporal))]
        chi = of_input.get(token, torch.zeros_like(mu))
        parts.append([part.numpy() for part in (mu, chi, state - mu - chi)])
    return parts


def shares(samples, head, *, paper, biased=False, causal=False, softmax=True):
    """Nine shares and the bias share, which is zero for the paper's."""
    queries = [(sample.query_tokens, sample.queries[head]) for sample in samples]
    keys = [(sample.key_tokens, sample.keys[head]) for sample in samples]
    fitted_on = [slice(None)] * 2 if paper else [slice(1, None, 2), slice(0, None, 2)]
    fits = [(fit(queries[chosen]), fit(keys[chosen])) for chosen in fitted_on]
    by_step = defaultdict(list)
    for index in range(len(samples)):
        query_parts, key_parts = split(fits[index % 2][0], *queries[index]), split(fits[index % 2][1], *keys[index])
        bias = biased * distance_bias(head + 1, len(query_parts), len(key_parts))[0, head]
        for step, query in enumerate(query_parts):
            seen = key_parts[: step + 1] if causal else key_parts
            if len(seen) < 2:
                continue
            terms = [[a @ b for a in query for b in key] + [float(bias[step, t])] for t, key in enumerate(seen)]
            top = sorted(range(len(seen)), key=lambda t: -sum(terms[t]))[:5]
            if paper:
                terms = [[*row[:9], 0.0] for row in terms]
            elif softmax:
                means = [fmean(column) for column in zip(*terms, strict=True)]
                terms = [[term - mean for term, mean in zip(row, means, strict=True)] for row in terms]
            by_step[step].append([fmean(abs(terms[t][i]) / sum(map(abs, terms[t])) for t in top) for i in range(10)])
    return [fmean(fmean(row[i] for row in rows) for rows in by_step.values()) for i in range(10)]
