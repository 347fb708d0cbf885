"""Text in, text out: networks joined with their tokenizers and the search.

- `build.py` chooses the class of predictor for a network.
- `searcher.py` searches any model that can decode step by step. It needs no torch, and nor do `terms.py`, `lexicon.py`
  and `wordlist.py`, which it uses.
- `base.py` does that with PyTorch networks, and scores. `generate.py` adds sampling and gap filling, through
  `constraints.py`. On those stand `predictor.py`, and `language_models.py` for text alone.
- `diagnostics.py` warns of what is doubtful in any model's answers. It needs no torch, so exported models use it too.
- `traceable.py` runs a model with hooks, for the analyses. `recorder.py` is the hook that makes a trace, `hooked.py`
  keeps hooks attached during a search, and `readouts.py` finds how the logits follow from the decoder's states.
"""
