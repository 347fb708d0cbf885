import numpy as np
import pytest
from helpers import examples_of
from live.views import page_data, view_of, weights_of

import seqlens


def saved(page, tmp_path):
    return page_data(page.save(tmp_path / "page.html").read_text())["saved"]


def test_show_holds_the_live_view_and_each_single_knock_out(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("seqlens.live.page._KNOCKOUT_SECONDS", 600)
    data = saved(trained.show("abcd"), tmp_path)
    assert data["view"] == view_of(trained, "abcd")
    assert data["knockouts"] == {head: view_of(trained, "abcd", removed=[head]) for head in trained.trace("abcd")}


def test_a_slow_model_gets_one_knock_out_of_a_head_that_matters(pretrained, tmp_path, monkeypatch):
    monkeypatch.setattr("seqlens.live.page._KNOCKOUT_SECONDS", -1)
    model = pretrained("gpt2")
    *idle, working = sorted(model.trace("a dog runs"), reverse=True)
    lesioned = model.intervene(f"remove {','.join(idle)}")
    assert list(saved(lesioned.show("a dog runs"), tmp_path)["knockouts"]) == [working]


def test_a_given_target_is_followed_and_scored(trained, tmp_path):
    data = saved(trained.show(("abc", "AB")), tmp_path)
    view = data["view"]
    trace = trained.trace(("abc", "AB"))
    assert (view["text"], view["isGiven"], view["tree"]) == ("AB", True, None)
    assert [token["label"] for token in view["tokens"]] == trace.target_tokens
    assert [token["probability"] for token in view["tokens"]] == pytest.approx(np.exp(trace.log_probs), abs=1e-4)
    np.testing.assert_allclose(weights_of(view), trace["cross.0.0"].weights, atol=0.005)
    scores = [model.score([("abc", "AB")])[0] for model in (trained, trained.intervene("remove cross.0.0"))]
    assert data["knockouts"]["cross.0.0"]["change"]["logProbs"] == pytest.approx(scores)


def test_a_language_model_shows_the_text_that_it_is_given(stored, tmp_path):
    view = saved(stored("language-model").show(("the cat", "sees")), tmp_path)["view"]
    assert [token["label"] for token in view["tokens"]] == ["the", "cat", "sees", "⟨end⟩"]


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_a_pretrained_model_of_text_shows_its_heads_on_the_text(pretrained, family, tmp_path):
    model = pretrained(family)
    view = saved(model.show("a dog runs"), tmp_path)["view"]
    for name, head in model.trace("a dog runs").items():
        np.testing.assert_allclose(weights_of(view, name), head.weights, atol=0.005)


def test_a_captioner_shows_its_picture_and_not_its_folder(stored, tmp_path):
    model = stored("image-captioner")
    html = model.show(examples_of(model)[0].source).save(tmp_path / "page.html").read_text()
    assert 'class="overlays"' in html and str(model.path.parent) not in html


def test_a_sound_is_shown_in_seconds(pretrained, tmp_path):
    from pretrained.tiny import write_sounds

    write_sounds(tmp_path, 1)
    sound = next(tmp_path.rglob("*.wav"))
    attention = saved(pretrained("whisper").show(sound), tmp_path)["view"]["attention"]
    assert attention["map"]["source"]["seconds"] > 0


def test_an_unreadable_input_is_refused(trained):
    with pytest.raises(seqlens.SeqlensError, match="cannot read this input: it has"):
        trained.show("a" * 100_000)
