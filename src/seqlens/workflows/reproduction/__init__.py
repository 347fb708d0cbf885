"""`seqlens.reproduce`: the experiments of Aitken et al. 2021, from training to one page of results."""
