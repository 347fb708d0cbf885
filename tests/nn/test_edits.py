"""The edit transducer against a sum over all edits, written out one by one."""

from functools import cache

import pytest
import torch
from networks import VOCABULARY, batch_of, gradient_of, tiny_config
from rapidfuzz.distance import LCSseq
from torch.testing import assert_close

import seqlens
from seqlens import SeqlensError
from seqlens.core import fast_paths
from seqlens.core.constants import END, START
from seqlens.core.examples import Example
from seqlens.core.hooks import Hooks
from seqlens.inference.recorder import Recorder
from seqlens.models.network import Network
from seqlens.nn.kernels.library import can_take
from seqlens.nn.outputs.matches import follow_matches

FEATURE = VOCABULARY - 1
UNKNOWN_AT_1 = VOCABULARY + 1


def network_of(copy_action=True, **settings):
    torch.manual_seed(0)
    config = tiny_config("sutskever", {"output": {"kind": "edits", "copy_action": copy_action, "width": 8, **settings}})
    return Network(config.model, VOCABULARY, VOCABULARY, feature_count=1).eval()


@pytest.mark.parametrize(
    ("copy_action", "text", "rest", "target"),
    [
        (True, [4, 5, 4], [], [4, 4, 5, 5]),
        (True, [5, 4], [FEATURE], [4, 5, 4]),
        (True, [4, UNKNOWN_AT_1, 5], [FEATURE], [5, UNKNOWN_AT_1]),
        (True, [], [FEATURE], [4]),
        (False, [4, 5], [START, 4], [5, 4, 4]),
        (False, [4, 5], [], []),
    ],
)
def test_the_likelihood_equals_the_sum_over_all_edits(copy_action, text, rest, target):
    network = network_of(copy_action)
    batch = batch_of([[*text, *rest, END], [4] * 6 + [END]], [[*target, END], [END]])
    recorder = Recorder()
    _, choices = network.read(batch, Hooks(recorder)).extra
    stops = recorder.attention()[0].scores[0, 0].sigmoid()

    @cache
    def finishing(i, j):
        token = [*target, END][j]
        insert, substitute, copy = choices.actions[0, j, i]
        written = choices.tokens[0, j, i, token] if token < VOCABULARY else 0
        if token == END:
            staying = written * (i == len(text))
        else:
            staying = insert * written * finishing(i, j + 1)
        if i == len(text):
            return staying
        moving = 0 if token == END else (substitute * written + copy * (token == text[i])) * finishing(i + 1, j + 1)
        return stops[j, i] * (staying + moving) + (1 - stops[j, i]) * finishing(i + 1, j)

    assert_close(network.target_log_probs(batch)[0].sum(), finishing(0, 0).log(), atol=1e-4, rtol=1e-4)


def test_gaps_count_from_the_last_growth_of_the_longest_common_subsequence():
    source = [4, 5, 6, 4, END]
    target = [7, 4, 5, 7, 7, 4, 5]
    is_text = torch.tensor([source]) != END
    gaps, _ = follow_matches(torch.tensor([source]), is_text, torch.tensor([[START, *target]]), None)
    for j in range(len(target) + 1):
        for i in range(len(source)):
            length = LCSseq.similarity(source[:i], target[:j])
            first_j = min(k for k in range(j + 1) if LCSseq.similarity(source[:i], target[:k]) == length)
            first_i = min(k for k in range(i + 1) if LCSseq.similarity(source[:k], target[:j]) == length)
            assert gaps[0, j, i].nonzero()[:, 0].tolist() == [j - first_j, 10 + i - first_i]


def test_long_texts_stay_finite_and_a_large_vocabulary_is_refused():
    network = network_of()
    loss = network(batch_of([[4, 5] * 100 + [END]], [[5, 5, 4] * 70 + [END]])).terms["cross_entropy"]
    assert gradient_of(loss, network).isfinite().all()
    with pytest.raises(SeqlensError, match="the limit is 2,000"):
        Network(network.config, 9, 5000)


def test_twenty_pairs_teach_it_to_inflect_new_stems_and_the_report_splits_its_pointer(tmp_path):
    def rows(stems):
        plurals = [Example(stem, f"{stem}ler", features="PL") for stem in stems]
        return plurals + [Example(stem, f"ge{stem}t", features="PST") for stem in stems]

    stems = ["kapi", "ev", "masa", "okul", "deniz", "kuzu", "yol", "bahce", "sokak", "pul"]
    new = rows(["lamba", "duz", "kopek", "ayna", "saß", "cuma"])
    model = seqlens.train(rows(stems), valid=new, out=tmp_path, steps=150, report=False)
    assert model.evaluate(new)["accuracy"] >= 90
    (head,) = seqlens.explain(model, new + rows(stems)).heads
    assert sum(head["groups"].values()) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("copy_action", [True, False])
@pytest.mark.parametrize("prune", [0, 0.05])
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_the_kernel_gives_the_plain_loss_and_gradients(copy_action, prune, smoothing):
    network = network_of(copy_action, prune=prune)
    network.output.train()
    unknown = UNKNOWN_AT_1 if copy_action else 5
    sources = [[4, 5, 5, 4, 5, 4, 4, 4, 4, END], [4, unknown, 5, FEATURE, END], [FEATURE, END], [5, START, 4, END]]
    targets = [[4, 5, *[FEATURE] * 12, 4, 5, END], [5, unknown, 5, END], [4, 4, END], [END]]

    def loss_and_gradient():
        loss = network(batch_of(sources, targets), smoothing)
        return loss.terms["cross_entropy"], loss.nll, gradient_of(loss.terms["cross_entropy"], network)

    if not can_take("edits-kernel", torch.float32):
        pytest.skip("there is no compiler")
    fast = loss_and_gradient()
    assert fast[0].grad_fn.name() == "EditsLossBackward"
    with fast_paths.plain("edits-kernel"):
        assert_close(fast, loss_and_gradient(), atol=1e-4, rtol=1e-4)


def test_a_text_beyond_the_limit_is_refused_and_the_others_are_answered(tmp_path):
    pairs = [("ab", "abc"), ("ba", "bac")]
    settings = {"model.output": "edits", "model.width": 8}
    model = seqlens.train(
        pairs, valid=pairs, out=tmp_path, preset="sutskever", settings=settings, steps=1, report=False
    )
    long, short = model.search(["ab" * 4000, "ab"])
    assert long.problem == "it has 8,000 tokens, and the limit is 400" and short.candidates
    assert [score is None for score in model.score([("ab", "a" * 401), ("ab", "a" * 400)])] == [True, False]
