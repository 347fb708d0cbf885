"""`seqlens.train`, step by step.

1. `main.py` collects the `TrainOptions` (`options.py`), locks the folder and reads the `TrainData` (`data.py`).
2. The method fills the folder: `neural.py`, `fine_tuning.py` or `phrases.py`.
3. For a network, `prepare.py` settles the configuration (`configure.py`), builds the network (`initialize.py`) and
   tokenises the data. `neural.py` then runs the training loop, which is in `training/trainer.py`.
4. `closing.py` scores the model and writes its report.
"""
