"""Reserved token ids. They have no spelling, so no text can be mistaken for one; the labels are for display."""

PAD, UNKNOWN, START, END = range(4)
SPECIAL_LABELS = ("⟨pad⟩", "⟨unk⟩", "⟨start⟩", "⟨end⟩")
