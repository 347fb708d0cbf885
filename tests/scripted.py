"""Models for the tests of controls: one that follows a script, and tiny ones that learn a toy language."""

import random
import re
from pathlib import Path

from helpers import SMALL

import seqlens
from seqlens.core.copied_kinds import ALL_KINDS
from seqlens.core.examples import Candidate, Prediction
from seqlens.workflows.model import Model
from seqlens.workflows.model_info import ModelInfo

NOUNS = {"dog": "chien", "cat": "chat", "man": "homme", "bird": "oiseau", "horse": "cheval", "fish": "poisson"}
VERBS = {"sees": "voit", "likes": "aime", "feeds": "nourrit", "follows": "suit"}
WORDS = NOUNS | VERBS | {"The": "Le", "the": "le", "in": "à", "London": "Londres", "2": "deux", "red": "rouge"}
_TOKEN = re.compile(r"\s*(?:\w+|\S)")


def word_for_word(source):
    """A translator that knows a few words, names and small numbers, and drops the rest."""
    kept = re.findall(r"(?<![\w{$%@./])[A-Za-z0-9]+(?![\w}@]|\.\w)", source)
    known = [WORDS.get(word, word) for word in kept if word in WORDS or re.fullmatch(r"\d\d?|Paul|David|John", word)]
    return " ".join(known) + "." * source.endswith(".")


class Scripted:
    """A predictor without a search of its own, as a pretrained one is. `script` gives an output or a list of them."""

    source_units = target_units = "words"

    def __init__(self, script, probability):
        self.script = script
        self.probability = probability
        self.calls = []

    def search(self, examples, options):
        self.calls.append([example.source for example in examples])
        return [self._prediction(example.source, options) for example in examples]

    def _prediction(self, source, options):
        outputs = self.script(source)
        if outputs is None:
            return Prediction([], problem="it is unreadable")
        source_tokens = [*labels(source), "⟨end⟩"]
        renderings = [WORDS.get(token.lstrip("▁"), token.lstrip("▁")) for token in source_tokens]
        candidates = []
        for rank, text in enumerate([outputs] if isinstance(outputs, str) else outputs, 1):
            tokens = labels(text)
            words = [token.lstrip("▁") for token in tokens]
            positions = [renderings.index(word) if word in renderings else len(renderings) - 1 for word in words]
            candidates.append(Candidate(text, -rank, -rank, tokens, [self.probability] * len(tokens), positions, False))
        unknown = [token.lstrip("▁") for token in source_tokens[:-1] if re.search("[{}<>★€Ł]", token)]
        return Prediction(candidates[: max(options.nbest, options.rivals)], source_tokens, unknown)


def labels(text):
    return [re.sub(r"\s+", "▁", token) for token in _TOKEN.findall(f" {text}")]


def scripted(script=word_for_word, probability=0.9, prefix="", **info):
    info.setdefault("copied_kinds", ALL_KINDS)
    return Model(Scripted(script, probability), ModelInfo(Path("scripted"), "scripted", {}, **info), prefix)


def toy_pairs(count=900):
    """Sentences of several lengths. Numbers up to 30 are copied, but 2 and London are translated."""
    chance = random.Random(0)
    pairs = []
    for _ in range(count):
        words = ["The", chance.choice(list(NOUNS)), chance.choice(list(VERBS))]
        words += [chance.choice(["the", "the", "2", str(chance.randint(3, 30))])]
        words += ["red"] * chance.randint(0, 1) + [chance.choice(list(NOUNS))]
        words += chance.choice([[], [], ["in", "London"]])
        source = " ".join(words) + "."
        pairs.append((source, word_for_word(source)))
    return pairs


def train_toy(folder, pairs, tokens="bpe", steps=300, preset="lstm", **options):
    settings = SMALL | {"tokens.source": tokens, "tokens.target": tokens} | options.pop("settings", {})
    return seqlens.train(
        pairs, out=folder, preset=preset, settings=settings, steps=steps, device="cpu", report=False, **options
    )


def assert_coherent(prediction):
    for candidate in prediction.candidates:
        assert "".join("".join(candidate.tokens).replace("▁", " ").split()) == "".join(candidate.text.split())
        assert len(candidate.confidences) == len(candidate.source_positions) == len(candidate.tokens)
        assert all(0 <= position < len(prediction.source_tokens) for position in candidate.source_positions)
