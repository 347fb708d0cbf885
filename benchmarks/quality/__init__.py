"""The scores that `seqlens train` reaches with default options."""
