"""What default options do on kinds of data that they were not tuned on."""
