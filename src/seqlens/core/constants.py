"""Reserved token ids, and the limits on input."""

# The reserved tokens have no spelling, so no text can be mistaken for one. The labels are only for display.
PAD, UNKNOWN, START, END = range(4)
SPECIAL_LABELS = ("⟨pad⟩", "⟨unk⟩", "⟨start⟩", "⟨end⟩")

# These are far above real use. They refuse a stray file before it exhausts the memory.
MAX_LINE_CHARACTERS = 1_000_000
MAX_TOKENS = 10_000
MAX_BEAM = 1_000
