"""The model folder: which files it holds, and how they are locked, written and read.

`layout.py` names the files, `lock.py` takes a folder for a run, and `clear.py` removes an earlier run. `neural.py`,
`fine_tuned.py` and `phrases.py` open each method's model, and `restarts.py` finds that of a stopped run with restarts.
`config_file.py` and `history.py` read config.json and metrics.jsonl. The format of weights and checkpoints is in
`training/checkpoint.py`, and `manifest.py` ties them to the folder's other files.
"""
