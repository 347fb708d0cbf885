"""Measurements made on a model's traces. Nothing here knows what kind of model it is given.

The method is that of Aitken, Ramasesh, Cao and Maheswaranathan 2021, "Understanding How Encoder-Decoder Architectures
Attend". "The paper" means that one, and so do numbers of equations and sections.

- `decomposition` splits a vector into h = μ(t) + χ(x) + Δ, and an attention score into the nine terms that result.
- `heads` measures and labels every attention head. Start reading at `heads.measure.measure_heads`.
- `interventions` ablates heads or terms of their scores, and measures what changes.
- `dynamics` holds the paper's analyses of the hidden states.
"""
