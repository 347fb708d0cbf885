"""`seqlens.reproduce`: runs the experiments of Aitken et al. (2021) again, and sets the results beside its claims."""
