"""The encoder-decoders of Hugging Face transformers, as predictors.

`load.py` opens a model. `seq2seq.py` runs it, with the subclasses in `text.py` and `whisper.py`, and `hooks.py` gets
into its attention.
"""
