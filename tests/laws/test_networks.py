import torch
import torch.nn.functional as F
from networks import SOURCES, TARGETS, VOCABULARY, batch_of, every_variant, gradient_of, tiny_config, tiny_network
from torch.testing import assert_close

from seqlens.core.batch import Batch
from seqlens.core.constants import PAD
from seqlens.core.hooks import Hooks
from seqlens.inference.recorder import Recorder

BATCH = batch_of(SOURCES, TARGETS)
NEVER = -30  # a search may round this off to no chance at all
CLOSE = {"atol": 2e-5, "rtol": 1e-4}


def attention_of(network):
    recorder = Recorder()
    network.read(BATCH, Hooks(recorder))
    return recorder.attention()


@every_variant
def test_an_example_scores_the_same_alone_in_a_batch_and_under_padding(variant):
    network = tiny_network(*variant)
    together = network.target_log_probs(BATCH)
    padded = network.target_log_probs(Batch.of(F.pad(BATCH.sources["source"], (0, 3)), F.pad(BATCH.target, (0, 2))))
    assert_close(padded, F.pad(together, (0, 2)), **CLOSE)
    for row, (source, target) in enumerate(zip(SOURCES, TARGETS, strict=True)):
        assert_close(network.target_log_probs(batch_of([source], [target]))[0], together[row, : len(target)], **CLOSE)


@every_variant
def test_stepping_gives_the_probabilities_and_attention_of_the_whole_pass(variant):
    network = tiny_network(*variant)
    whole = network.output.log_probs(network.read(BATCH))
    cross = [site for site in attention_of(network) if site.site == "cross"]
    context, state = network.start(BATCH)
    for position, tokens in enumerate(BATCH.decoder_inputs.T):
        log_probs, attention, state = network.step(context, state, tokens, position)
        assert_close(log_probs.clamp(min=NEVER), whole[:, position].clamp(min=NEVER), **CLOSE)
        assert_close(attention, cross[-1].weights.mean(dim=1)[:, position] if cross else None, **CLOSE)
        assert_close(log_probs.exp().sum(dim=1), torch.ones(len(tokens)))


@every_variant
def test_the_training_path_equals_the_plain_one_in_loss_and_gradients(variant):
    """A hook turns fused attention off, and `log_probs` has no chunks."""
    network = tiny_network(*variant)
    smoothing = 0.0 if network.config.output.kind == "hierarchical" else 0.1  # which smooths its decisions instead
    fast = network(BATCH, smoothing)
    log_probs = network.output.log_probs(network.read(BATCH, Hooks(lambda point, tensor: tensor)))[..., :VOCABULARY]
    plain = F.cross_entropy(log_probs.mT, BATCH.target, ignore_index=PAD, label_smoothing=smoothing, reduction="sum")
    assert_close(fast.terms["cross_entropy"], plain, **CLOSE)
    assert_close(fast.nll, -network.target_log_probs(BATCH).sum(), **CLOSE)
    assert_close(gradient_of(fast.terms["cross_entropy"], network), gradient_of(plain, network), atol=1e-4, rtol=1e-3)


@every_variant
def test_a_training_pass_gives_every_weight_a_finite_gradient(variant):
    """Several processes would wait for ever for a weight that has none."""
    network = tiny_network(*variant).train()
    sum(network(BATCH, 0.1).terms.values()).backward()
    for name, weight in network.named_parameters():
        assert not weight.requires_grad or weight.grad.to_dense().isfinite().all(), name


@every_variant
def test_a_trace_rebuilds_the_scores_and_the_weights(variant):
    attention = attention_of(tiny_network(*variant))
    config = tiny_config(*variant).model
    layers = config.decoder.attending_layers * config.attention.hops + (config.output.kind in ("marginal", "edits"))
    assert [site.layer for site in attention if site.site == "cross"] == list(range(layers))
    for site in attention:
        assert not site.weights.masked_select(~site.mask).any()
        if site.bilinear:
            assert_close(site.queries @ site.keys.mT * site.mask, site.scores * site.mask, **CLOSE)
        if site.softmax:
            assert_close(site.scores.masked_fill(~site.mask, -torch.inf).softmax(dim=-1), site.weights, **CLOSE)


@every_variant
def test_a_hook_edits_the_live_tensors(variant):
    def blind(point, tensor):
        return torch.zeros_like(tensor) if (point.site, point.name) == ("encoder", "inputs") else tensor

    network = tiny_network(*variant)
    batch = batch_of([[4, 2, 4, 3], [5, 2, 5, 3]], [[6, 6, 3]] * 2)  # nothing here can be copied
    assert torch.allclose(*network.target_log_probs(batch), atol=1e-6, rtol=0) != network.config.encoder.reads_tokens
    assert_close(*network.target_log_probs(batch, Hooks(blind)), **CLOSE)


def test_a_transformer_without_positions_reads_its_source_as_a_set():
    batch = batch_of([[4, 5, 6, 3], [6, 4, 5, 3]], [[5, 4, 3]] * 2)
    assert_close(*tiny_network("transformer", {"positions": "none"}).target_log_probs(batch), **CLOSE)
    for kind in ("sinusoidal", "learned", "rotary"):
        assert not torch.allclose(*tiny_network("transformer", {"positions": kind}).target_log_probs(batch), atol=1e-3)
