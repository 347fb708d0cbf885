import subprocess
import sys

PROGRAM = """
import random
from seqlens.training.callbacks import Status, console_callback

before = random.getstate()
with console_callback() as callback:
    callback.on_step(Status(1, 0.5, 1.0, 100.0, 3.0))
assert random.getstate() == before
"""


def test_the_progress_bar_leaves_pythons_random_state_alone():
    # In a process of its own, since rich draws a number only when it is first imported.
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
