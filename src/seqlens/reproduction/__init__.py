"""`seqlens reproduce`: the experiments of Aitken et al. (2021), their claims and their page."""
