"""Encoder-decoders of Hugging Face transformers."""
