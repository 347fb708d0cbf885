"""The model folder: which files it holds, and how they are locked, written and read.

`layout.py` names the files, and `lock.py` takes a folder for a run. `neural.py` and `phrases.py` open the two kinds of
model. The format of weights and checkpoints is in `training/checkpoint.py`.
"""
