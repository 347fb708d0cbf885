"""What each attention head does, measured over a corpus."""
