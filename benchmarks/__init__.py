"""The benchmarks of seqlens. Run `python -m benchmarks` from the repository's root, and see README.md here."""
