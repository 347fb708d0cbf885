"""`python -m seqlens`, which is also how torchrun starts it."""

from seqlens.cli import main

main()
