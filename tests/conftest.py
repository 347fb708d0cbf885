import gc
import os

import jaxtyping
from hypothesis import settings
from shapes import check_shapes

check_shapes()
os.environ["OMP_NUM_THREADS"] = "1"  # tiny models gain nothing from threads; child processes inherit this
gc.set_threshold(50_000, 20, 20)  # as the command line does
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

import pytest  # noqa: E402
from helpers import SMALL, reversal_pairs, write_pairs  # noqa: E402

import seqlens  # noqa: E402
from seqlens.training.updater import Updater  # noqa: E402

CHECKED_STEPS = 3


@pytest.fixture(scope="session", autouse=True)
def unchecked_later_steps():
    """Checking shapes takes longer than training a tiny model, and later steps only repeat the calls of the first."""
    update = Updater.update

    def quick(self, batches, step, *rest):
        jaxtyping.config.update("jaxtyping_disable", step > CHECKED_STEPS)
        try:
            return update(self, batches, step, *rest)
        finally:
            jaxtyping.config.update("jaxtyping_disable", False)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Updater, "update", quick)
        yield


@pytest.fixture(scope="session")
def pairs_file(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("data") / "pairs.tsv", reversal_pairs(600))


@pytest.fixture(scope="session")
def trained(pairs_file, tmp_path_factory):
    """A model that has learned to reverse words. Tests must not change its folder."""
    out = tmp_path_factory.mktemp("models") / "reverse"
    return seqlens.train(pairs_file, out=out, preset="lstm", settings=SMALL, steps=250, device="cpu")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status, standard output and standard error."""
    import logging

    from seqlens.cli import run

    def command(*arguments):
        capsys.readouterr()
        root = logging.getLogger()
        handlers, root.handlers = root.handlers, []  # pytest's own would keep the messages off standard error
        try:
            status = run([str(argument) for argument in arguments])
        finally:
            root.handlers = handlers
        return status, *capsys.readouterr()

    return command
