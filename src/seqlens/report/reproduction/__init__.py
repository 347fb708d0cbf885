"""The page of `seqlens reproduce`: what Aitken et al. 2021 published, beside what our models do."""
