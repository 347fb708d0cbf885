"""Finding the rows of a data set that are likely to be wrong.

1. `features.py` describes how well a target fits its source, by models that have not seen that row: a network, a
   translation table (`translation.py`) and n-gram models (`ngrams.py`).
2. `planting.py` spoils copies of some rows in known ways.
3. `detector.py` learns to tell those copies from the real rows, which gives each real row a chance of each fault.
4. `suspects.py` adds what repeated inputs show (`conflicts.py`), and gives each suspect a reason and a suggestion.
"""
