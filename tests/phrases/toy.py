"""Two made-up languages. The second puts adjectives after their nouns, elides its article and spaces its "!"."""

import random

import numpy as np

from seqlens.phrases.sentences import Sentences

NOUNS = {"dog": "chien", "cat": "chat", "bird": "oiseau", "child": "enfant", "horse": "cheval", "wolf": "loup"}
ADJECTIVES = {"red": "rouge", "black": "noir", "sad": "triste", "calm": "calme", "yellow": "jaune"}
VERBS = {"sees": "voit", "follows": "suit", "finds": "trouve", "hears": "entend"}
NAMES = ("Marie", "Paul")
QUICK = {"tuning.rounds": 2, "tuning.resamples": 2, "tuning.nbest": 20, "search.beam": 10, "language_model.classes": 8}


def _noun_phrase(rng):
    if rng.random() < 0.15:
        return (name := rng.choice(NAMES)), name
    noun, adjective = rng.choice(list(NOUNS)), rng.choice([None, *ADJECTIVES])
    french = ("l'" if NOUNS[noun][0] in "aeiou" else "le ") + NOUNS[noun]
    return (f"the {adjective} {noun}", f"{french} {ADJECTIVES[adjective]}") if adjective else (f"the {noun}", french)


def sentence_pairs(count, seed=0):
    """Distinct pairs."""
    rng, pairs = random.Random(seed), {}
    while len(pairs) < count:
        subject, verb, thing = _noun_phrase(rng), rng.choice(list(VERBS.items())), _noun_phrase(rng)
        stop = rng.choice([(".", "."), ("!", " !")])
        source, target = (f"{a} {b} {c}{d}" for a, b, c, d in zip(subject, verb, thing, stop, strict=True))
        pairs[source[0].upper() + source[1:]] = target[0].upper() + target[1:]
    return list(pairs.items())


def shuffled_pairs(count, seed=0):
    """Words `s3` and `t3` translate each other, and two neighbours may swap. Gives the pairs and their true links."""
    rng, pairs, links = random.Random(seed), [], []
    for _ in range(count):
        words = rng.sample(range(40), rng.randint(3, 8))
        order, at = list(range(len(words))), rng.randrange(len(words))
        order[at : at + 2] = reversed(order[at : at + 2])
        pairs.append((" ".join(f"s{word}" for word in words), " ".join(f"t{words[place]}" for place in order)))
        links.append(sorted((place, index) for index, place in enumerate(order)))
    return pairs, links


def random_sentences(count, words, longest, seed, first=0):
    rng = random.Random(seed)
    weights = [1 / rank for rank in range(1, words + 1)]
    return [rng.choices(range(first, first + words), weights, k=rng.randint(1, longest)) for _ in range(count)]


def numbered(sentences):
    words = np.array([word for sentence in sentences for word in sentence], np.int32)
    return Sentences(words, np.cumsum([0, *map(len, sentences)]))
