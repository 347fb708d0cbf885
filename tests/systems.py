"""A small task for each preset that reads something other than a pair of strings, and the settings that learn it."""

import random
from itertools import product

import numpy as np
from PIL import Image

import seqlens

ANIMALS, VERBS, THINGS = ["cat", "dog", "owl", "fox"], ["sees", "likes", "wants"], ["fish", "milk", "corn", "rain"]
PEOPLE, ROOMS = ["Ann", "Bob", "Cai"], ["hall", "yard", "attic", "shed"]
COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (40, 40, 230)}
SENTENCES = [" ".join(["the", *words]) for words in product(ANIMALS, VERBS, THINGS)]


def texts(folder, count, chance):
    return [chance.choice(SENTENCES) for _ in range(count)]


def labelled(folder, count, chance):
    def row(animal):
        words = [*chance.choices(THINGS + VERBS, k=chance.randint(1, 4)), animal]
        return " ".join(chance.sample(words, len(words))), "has wings" if animal == "owl" else "has paws"

    return [row(animal) for animal in chance.choices(["owl", *ANIMALS], k=count)]


def premises(folder, count, chance):
    def row():
        held, asked = chance.sample(THINGS + ANIMALS, chance.randint(3, 4)), chance.choice(THINGS + ANIMALS)
        return (" ".join(held), f"has {asked}"), "yes" if asked in held else "no"

    return [row() for _ in range(count)]


def stories(folder, count, chance):
    """As a file in bAbI's format."""
    lines = []
    for _ in range(count):
        moves = [(chance.choice(PEOPLE), chance.choice(ROOMS)) for _ in range(chance.randint(2, 4))]
        asked = chance.choice(moves)[0]
        last = max(number for number, (person, _) in enumerate(moves) if person == asked)
        lines += [f"{number} {person} went to the {room}." for number, (person, room) in enumerate(moves, 1)]
        lines.append(f"{len(moves) + 1} Where is {asked}? \t{moves[last][1]}\t{last + 1}")
    (path := folder / f"stories-{count}.txt").write_text("\n".join(lines) + "\n")
    return path


def _squares(chance, names):
    """A square of each colour, somewhere in a cell of its own."""
    cells = np.zeros((len(names), 8, 8, 3), np.uint8)
    for cell, name in zip(cells, names, strict=True):
        top, left = chance.randint(0, 3), chance.randint(0, 3)
        cell[top : top + 5, left : left + 5] = COLOURS[name]
    return cells


def _table(folder, count, chance, save):
    rows = []
    for number in range(count):
        names = chance.choices(list(COLOURS), k=3)
        rows.append(f"{save(_squares(chance, names), folder / f'{count}-{number}').name}\t{' '.join(names)}\n")
    (path := folder / f"table-{count}.tsv").write_text("".join(rows))
    return path


def pictures(folder, count, chance):
    def save(cells, stem):
        Image.fromarray(np.hstack(cells)).save(path := stem.with_suffix(".png"))
        return path

    return _table(folder, count, chance, save)


def clips(folder, count, chance):
    def save(cells, stem):
        np.save(path := stem.with_suffix(".npy"), cells.repeat(2, axis=0))
        return path

    return _table(folder, count, chance, save)


def _sizes(**sizes):
    return {f"model.{key.replace('__', '.')}": size for key, size in sizes.items()}


_TEXT = _sizes(width=24, decoder__hidden=24, dropout=0) | {"training.batch_tokens": 150, "training.learning_rate": 0.02}
_CODED = _TEXT | _sizes(encoder__hidden=16, bottleneck__size=8) | {"training.learning_rate": 0.01}
_SEEING = _sizes(width=24, decoder__hidden=24, channels=6, dropout=0) | {
    "training.learning_rate": 0.02,
    "training.batch_size": 16,
}
SYSTEMS = {
    "language-model": (texts, _TEXT, 80),
    "autoencoder": (texts, _CODED, 150),
    "denoising-autoencoder": (texts, _CODED, 300),
    "vae": (texts, _CODED | _sizes(bottleneck__free_bits=1.0), 250),
    "classifier": (labelled, _sizes(width=16, encoder__hidden=8) | {"training.learning_rate": 0.02}, 60),
    "entailment": (premises, _sizes(width=16, encoder__hidden=16, dropout=0) | {"training.learning_rate": 0.02}, 80),
    "memory-network": (
        stories,
        _sizes(width=16, encoder__hops=2) | {"training.restarts": 1, "training.learning_rate": 0.04},
        300,
    ),
    "image-captioner": (pictures, _SEEING | {"tokens.source.cell_size": 8}, 120),
    "video-captioner": (clips, _SEEING | {"tokens.source.frames": 6}, 120),
}


def train_system(preset, folder, more=None, **arguments):
    """The model, and data that it has not seen."""
    make, settings, steps = SYSTEMS[preset]
    folder.mkdir(parents=True, exist_ok=True)
    train, valid = (make(folder, count, random.Random(count)) for count in (400, 60))
    arguments = {"steps": steps, "report": False, "device": "cpu", "out": folder / "model"} | arguments
    settings = settings | {"training.validate_every": 1000, "training.precision": "float32"} | (more or {})
    return seqlens.train(train, valid=valid, preset=preset, settings=settings, **arguments), valid
