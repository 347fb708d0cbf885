import json
import shutil

import pytest
from compatibility.store import FOLDERS, RESUMED, WORDS, answers, examples_of

import seqlens


@pytest.mark.parametrize("name", sorted(folder.name for folder in FOLDERS.iterdir()))
def test_a_stored_model_still_gives_its_answers(name):
    model = seqlens.load(FOLDERS / name, device="cpu")
    stored = json.loads((model.path / "answers.json").read_text())
    assert answers(model, examples_of(model)) == [
        [[text, pytest.approx(value, abs=1e-3)] for text, value in each] for each in stored
    ]


def test_a_stored_checkpoint_goes_on(tmp_path):
    folder = shutil.copytree(FOLDERS / f"1-{RESUMED}", tmp_path / "run")
    before = seqlens.load(folder).evaluate(WORDS)["perplexity"]
    model = seqlens.train(WORDS, out=folder, resume=True, steps=130, report=False)
    assert [row["step"] for row in model.info.history] == [100, 130]
    assert model.evaluate(WORDS)["perplexity"] < before
