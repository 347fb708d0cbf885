import pytest

from seqlens.core.errors import SeqlensError
from seqlens.workflows.config import combine, preset_layer, resolve, settings_layer


def with_settings(*settings, preset="lstm"):
    return resolve(preset_layer(preset), settings_layer(settings))


def test_a_new_kind_drops_the_old_kinds_keys_and_the_same_kind_keeps_them():
    assert with_settings("model.encoder=transformer").model.encoder.layers == 3
    config = resolve({"model": {"encoder": {"hidden": 7}}}, settings_layer(["model.encoder=recurrent"]))
    assert config.model.encoder.hidden == 7


@pytest.mark.parametrize("order", [1, -1])
def test_a_kind_and_its_keys_may_be_set_in_any_order(order):
    score = with_settings(*["model.attention.score=additive", "model.attention.score.width=9"][::order])
    assert (score.model.attention.score.kind, score.model.attention.score.width) == ("additive", 9)


def test_a_later_budget_replaces_an_earlier_one():
    training = resolve(combine({"training": {"steps": 5, "seed": 3}}, {"training": {"minutes": 2}})).training
    assert (training.steps, training.minutes, training.seed) == (None, 2, 3)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.dropot=0.2", "no option model.dropot. Did you mean model.dropout?"),
        ("dropout=0.2", "Did you mean model.dropout?"),
        ("trainig.seed=2", "Did you mean training.seed?"),
        ("model.encoder.hiden=2", "Did you mean model.encoder.hidden?"),
        ("model.encoder.feed_forward=2", "its kind is recurrent"),
        ("model.encoder.cell=lsmt", "Did you mean lstm?"),
        ("model.dropout=1.5", "model.dropout cannot be 1.5"),
        ("model.width=wide", "model.width cannot be 'wide'"),
        ("training.learning_rate=nan", "finite"),
        ("model.positions=rotary", "self-attention"),
        ("model.attention=dot", "model.attention"),
        ("model=3", "model cannot be 3"),
        ("model.dropout", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named_with_its_remedy(setting, message):
    with pytest.raises(SeqlensError) as caught:
        with_settings(setting)
    assert message in str(caught.value)


def test_a_joint_vocabulary_cannot_hold_labels():
    with pytest.raises(SeqlensError, match="one vocabulary"):
        with_settings("model.tie_embeddings=all", "tokens.target=labels")
