"""Loops in C for a CPU, where PyTorch would spend its time between many small operations.

`library.py` compiles them on first use. Each has a plain version in PyTorch, which runs where there is no compiler.
"""
