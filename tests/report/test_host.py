"""Making a report leaves the host program's Matplotlib, warnings and random state alone, from any number of threads."""

import random
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import jaxtyping
import matplotlib
import numpy as np
import pytest
from report.copier import HISTORY, Copier, explain_copier, words

from seqlens.core.examples import Example
from seqlens.report.figures.style import report_style

HOST_STYLE = {"font.size": 31, "axes.grid": True, "svg.fonttype": "path"}
THREADS = 4


@pytest.fixture(autouse=True)
def unchecked_shapes():
    """The tests' checker of shapes draws from Python's global random state."""
    jaxtyping.config.update("jaxtyping_disable", True)
    yield
    jaxtyping.config.update("jaxtyping_disable", False)


def saved_files(examples, folder):
    """Matplotlib's own font lacks the characters of the text, which it would warn about."""
    explain_copier(Copier(), examples, texts=[Example("中文")], history=HISTORY).save(folder)
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def host_state():
    return {
        "rcParams": dict(dict.items(matplotlib.rcParams)),
        "filters": list(warnings.filters),
        "random": random.getstate(),
        "numpy": [np.asarray(part).tolist() for part in np.random.get_state()],
    }


@pytest.mark.filterwarnings("error:Glyph")
def test_threads_make_the_same_report_whatever_the_hosts_style_and_change_nothing(tmp_path):
    examples = words(20)
    alone = saved_files(examples, tmp_path / "alone")
    assert "中" in next(content for path, content in alone.items() if path.name == "attention.svg").decode()

    with matplotlib.rc_context(HOST_STYLE):
        before = host_state()
        with ThreadPoolExecutor(THREADS) as pool:
            reports = list(pool.map(lambda number: saved_files(examples, tmp_path / str(number)), range(THREADS)))
        assert host_state() == before
    assert all(report == alone for report in reports)


def test_a_drawing_keeps_its_style_when_an_earlier_one_ends():
    second_began = threading.Event()
    first_ended = threading.Event()

    def second_drawing():
        with report_style():
            second_began.set()
            first_ended.wait()
            return matplotlib.rcParams["svg.fonttype"]

    with matplotlib.rc_context(HOST_STYLE), ThreadPoolExecutor(1) as pool:
        before = host_state()
        with report_style():
            second = pool.submit(second_drawing)
            second_began.wait(timeout=0.5)  # long enough for the two to overlap, if they could
        first_ended.set()
        assert second.result() == "none"
        assert host_state() == before


def test_what_another_thread_sets_during_the_drawing_is_kept():
    def change_settings():
        matplotlib.rcParams.update({"font.size": 20, "lines.markersize": 20})
        warnings.filterwarnings("ignore", "the host's own")

    with matplotlib.rc_context(), warnings.catch_warnings():
        filters = list(warnings.filters)
        with report_style():
            host = threading.Thread(target=change_settings)
            host.start()
            host.join()
        assert matplotlib.rcParams["font.size"] == matplotlib.rcParams["lines.markersize"] == 20
        assert warnings.filters[0][1].pattern == "the host's own"
        assert warnings.filters[1:] == filters


def test_a_drawing_that_fails_restores_the_settings():
    before = host_state()
    with pytest.raises(ZeroDivisionError), report_style():
        raise ZeroDivisionError
    assert host_state() == before


def test_drawing_chooses_no_backend_and_leaves_pyplots_figures_alone():
    program = """
import sys
import matplotlib
from seqlens.report.figures.style import new_axes, report_style, to_png, to_svg

def draw():
    with report_style():
        axes = new_axes(1, 1)
        to_svg(axes)
        to_png(axes)

backend = matplotlib.rcParams._get("backend")
draw()
assert matplotlib.rcParams._get("backend") is backend and "matplotlib.pyplot" not in sys.modules

from matplotlib import pyplot
pyplot.switch_backend("pdf")
figure = pyplot.figure()
draw()
assert pyplot.get_backend() == "pdf" and pyplot.get_fignums() == [figure.number] and not figure.axes
"""
    subprocess.run([sys.executable, "-c", program], check=True)
