"""`seqlens.align`: word links, from an aligner or from attention."""
