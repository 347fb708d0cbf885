"""The model folder: which files it holds, and how they are locked, written and read.

`layout.py` names the files, `lock.py` takes a folder for a run, and `clear.py` removes an earlier run. `neural.py` and
`phrases.py` open the two kinds of model. The format of weights and checkpoints is in `training/checkpoint.py`.
"""
