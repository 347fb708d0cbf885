"""A toy task for audits: each letter has one sound."""

import math
import random

SOUNDS = dict(zip("abcdefghij", "ɑβçδεɸɣħɪʝ", strict=True))


def pronounce(word):
    return " ".join(SOUNDS.get(letter, "?") for letter in word)


def lexicon(count):
    chance, words = random.Random(0), {}
    while len(words) < count:
        words["".join(chance.choices(list(SOUNDS), k=chance.randint(4, 8)))] = None
    return [(word, pronounce(word)) for word in words]


class RuleNetworks:
    """Stands in for trained networks, which a budget in minutes would make differ from run to run."""

    def log_probs(self, pairs):
        found = []
        for pair in pairs:
            right, given = [*pronounce(pair.example.source).split(), ""], [*pair.example.target.split(), ""]
            right += [None] * len(given)
            chances = [0.9 if token == wanted else 0.01 for token, wanted in zip(given, right, strict=False)]
            found.append(list(map(math.log, chances)))
        return found

    def outputs(self, pairs):
        return [[pronounce(pair.example.source)] for pair in pairs]
