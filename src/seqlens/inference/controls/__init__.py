"""Control over a model's output: a lexicon, a glossary, sentence splitting, and what must come through as typed.

All of it works on text, around any `Predictor`, and needs no torch.
"""

from seqlens.inference.controls.main import NO_CONTROLS, Controls

__all__ = ["NO_CONTROLS", "Controls"]
