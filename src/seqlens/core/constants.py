"""Bounds on input, far above real use, so that a stray file is refused before it exhausts the memory."""

MAX_LINE_CHARACTERS = 1_000_000
MAX_TOKENS = 10_000
MAX_BEAM = 1_000
PAD, UNKNOWN, START, END = range(4)
SPECIAL_LABELS = ("⟨pad⟩", "⟨unk⟩", "⟨start⟩", "⟨end⟩")
