"""The stack decoder (Koehn 2004).

`decoder.py` is the entry. For each sentence it collects the translation options (`options.py`), estimates future costs
(`future_cost.py`), fills the stacks with hypotheses (`stacks.py`), and reads off an n-best list (`nbest.py`).
"""
