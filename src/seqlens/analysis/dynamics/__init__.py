"""What the hidden states of an encoder and a decoder do: the analyses of Aitken et al. 2021 beyond the shares.

`main` runs them all, on the `activations` of a sample, and `results` describes what each one finds.
"""
