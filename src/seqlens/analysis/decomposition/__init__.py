"""Hidden states split into temporal, input and delta components (Aitken et al. 2021)."""
