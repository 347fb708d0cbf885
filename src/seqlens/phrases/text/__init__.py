"""From text to tokens, and back to text with its case and spacing."""
