"""Text in, text out: networks joined with their tokenizers and the search.

`base.py` searches and scores, and `generate.py` adds sampling and gap filling. On those stand `predictor.py` for one
network and `ensemble.py` for several. `language_models.py` has the models of text alone.
"""
