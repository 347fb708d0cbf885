"""Training a network. Start with `trainer.py`, which holds the one training loop and says where everything else is."""
