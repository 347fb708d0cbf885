"""Ablations: editing attention heads and measuring what changes."""
