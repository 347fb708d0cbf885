"""Ablations: editing attention heads and measuring what changes.

`spec` parses an intervention such as "keep position in cross.2", `hooks` carries it out while the model runs, and
`ablation` measures its effect on the loss and the outputs.
"""
