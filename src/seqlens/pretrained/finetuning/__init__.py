"""Fine-tuning the text encoder-decoders of transformers.

`network.py` makes one of them a `Trainable`, with `lora.py`, `vocabulary.py` and `layers.py`. The other files prepare a
run: `memory.py` says what will fit, `base_model.py` loads the model, `characters.py` mends its tokenizer, `corpus.py`
tokenises the pairs, and `generation.py` fits the generation settings to the targets.
"""
