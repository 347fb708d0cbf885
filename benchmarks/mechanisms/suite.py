"""The suite `mechanisms`. Within a group, the rows differ in one mechanism and share everything else."""

from functools import partial

from benchmarks.common.rows import Baseline, Figures, Row, Suite, at_least, at_most
from benchmarks.common.training import Settings, TrainAndScore, accuracy, add_trial_options
from benchmarks.mechanisms import measures
from benchmarks.mechanisms.vocabulary import measure_step
from seqlens.nn.attention import SCORES
from seqlens.nn.cells import CELLS

_NARROW = {"training.learning_rate": 0.01, "training.weight_decay": 0.1, "model.dropout": 0.1, "model.width": 64}
_NARROW_RNN = _NARROW | {"model.encoder.hidden": 64, "model.decoder.hidden": 64}
_BASE_LSTM = _NARROW_RNN | {"model.attention.score": "scaled", "model.attention.projections": True}
_BASE_TRANSFORMER = _NARROW | {"model.encoder.layers": 2, "model.decoder.layers": 2}
_MARGINAL = {"model.output": "marginal", "model.decoder": "plain", "model.tie_embeddings": "none"}
_WORD_TOKENS = {
    "tokens.source": "words",
    "tokens.target": "words",
    "training.metric": "bleu",
    "search.length_penalty": 1.0,
}
# Copy-through would put unseen names into any network's outputs, and hide what the network itself can write.
_NETWORK_ALONE = {"search.copy_through": False}
_UNGATED_CELLS = ("sigmoid", "tanh", "relu")
_WORD_ERROR_FLOOR = 15


def _cells(cell: str | Settings) -> Settings:
    return {"model.encoder.cell": cell, "model.decoder.cell": cell}


def _part(name: str, settings: Settings, preset: str = "lstm", floor: float | None = _WORD_ERROR_FLOOR) -> Row:
    measure = TrainAndScore("french", preset, {"steps": 1000}, measures.word_error, settings)
    if floor is None:
        return Row(f"parts/{name}", measure)
    return Row(f"parts/{name}", measure, [at_most("Word error", floor)])


def _parts() -> list[Row]:
    """Try every cell, attention score and weighting on French pronunciation, and then one addition at a time."""
    rows = []
    for cell in CELLS:
        floor = None if cell in _UNGATED_CELLS else _WORD_ERROR_FLOOR
        rows.append(_part(cell, _BASE_LSTM | _cells(cell), floor=floor))
    for score in SCORES:
        if score != "scaled":  # the row `lstm` has it
            rows.append(_part(score, _BASE_LSTM | {"model.attention.score": score}))
    weighting = "model.attention.weighting"
    return [
        *rows,
        _part("hard", _BASE_LSTM | {weighting: "hard"}, floor=25),
        # The usual radius of 10 would span whole words.
        _part("local-m", _BASE_LSTM | {weighting: {"kind": "local-m", "radius": 4}}),
        _part("local-p", _BASE_LSTM | {weighting: {"kind": "local-p", "radius": 4}}),
        _part("monotonic", _BASE_LSTM | {weighting: "monotonic", "model.attention.score": "additive"}),
        _part("structured", _BASE_LSTM | {weighting: "structured"}),
        _part("tree", _BASE_TRANSFORMER | {"model.encoder.attention.weighting": "tree"}, preset="transformer"),
        _part("transformer", _BASE_TRANSFORMER, preset="transformer"),
        _part("lstmn-recency", _BASE_LSTM | _cells({"kind": "lstmn", "recency": 2})),
        _part("heads", _BASE_LSTM | {"model.attention.heads": 4}),
        _part("hops", _BASE_LSTM | {"model.attention.hops": 2}),
        _part("coverage", _BASE_LSTM | {"model.attention.coverage": True}),
        _part("marginal", _BASE_LSTM | _MARGINAL),
    ]


def _encoding() -> list[Row]:
    """Test the claims that reversing the source helps, and that attention holds up on long inputs."""

    def row(name: str, changes: Settings) -> Row:
        measure = TrainAndScore("french", "sutskever", {"steps": 600}, measures.edits_by_length, _NARROW_RNN | changes)
        return Row(f"encoding/{name}", measure)

    return [
        row("forward", {"model.encoder.reverse": False}),
        row("reversed", {}),
        row("attention", {"model.decoder.attends": True, "model.attention.heads": 1}),
    ]


def _rare_words() -> list[Row]:
    """Test the claim that only subwords can write unseen words."""

    def row(name: str, settings: Settings) -> Row:
        settings = settings | _NETWORK_ALONE
        measure = TrainAndScore("multi30k", "auto", {"steps": 4000}, measures.recall_by_frequency, settings)
        return Row(f"rare-words/{name}", measure)

    subwords = {"kind": "bpe", "size": 2000}
    return [
        row("words", _WORD_TOKENS),
        row("bpe", {"tokens.source": subwords, "tokens.target": subwords, "model.tie_embeddings": "all"}),
    ]


def _sets() -> list[Row]:
    """Test the claim that a Transformer without positions reads its source as a set."""

    def row(positions: str) -> Row:
        settings = _BASE_TRANSFORMER | {"model.positions": positions}
        measure = TrainAndScore("french", "transformer", {"steps": 500}, measures.under_shuffling, settings)
        return Row(f"sets/{positions}", measure)

    return [row("sinusoidal"), row("none")]


def _scan() -> list[Row]:
    """Train the base LSTM on three splits of SCAN. It is expected to fail on all but the simple one."""

    def measure(split: str) -> TrainAndScore:
        return TrainAndScore(f"scan/{split}", "lstm", {"steps": 4000}, accuracy, _BASE_LSTM)

    return [
        Row("scan/simple", measure("simple"), [at_least("Accuracy", 99)]),
        Row("scan/length", measure("length")),
        Row("scan/add-jump", measure("addprim_jump")),
    ]


def _copying() -> list[Row]:
    """Ask models with and without a copy mechanism for restaurant names that they have never seen."""

    def measure(preset: str, changes: Settings) -> TrainAndScore:
        settings = _WORD_TOKENS | _NETWORK_ALONE | {"model.width": 128} | changes
        return TrainAndScore("e2e", preset, {"minutes": 2}, measures.unseen_names_and_bleu, settings)

    no_copying = {"model.output": "softmax", "model.attention.coverage": False}
    targets = [at_least("Unseen name", 90), at_least("BLEU", 60)]
    return [
        Row("copying/plain", measure("pointer-generator", no_copying)),
        Row("copying/copynet", measure("copynet", {}), targets),
        Row("copying/pointer-generator", measure("pointer-generator", {}), targets),
    ]


def _inflection() -> list[Row]:
    """Try each output layer on Turkish inflection, where most of a target is copied."""

    def row(output: str) -> Row:
        settings = {"model.output": output}
        measure = TrainAndScore("turkish", "auto", {"minutes": 2}, measures.accuracy_and_validation, settings)
        return Row(f"inflection/{output}", measure, [at_least("Accuracy", 85, aim=92)])

    return [row("softmax"), row("pointer-generator"), row("copynet")]


def _vocabulary() -> list[Row]:
    """Time a training step over a million words, with the full softmax and with its two approximations."""

    def speed_up(figures: Figures, softmax: Figures) -> Figures:
        return {"Speed-up": softmax["Step, ms"] / figures["Step, ms"]}

    baseline = Baseline("vocabulary/softmax", speed_up)
    targets = [at_least("Speed-up", 10), at_most("Peak GB", 8)]
    return [
        Row("vocabulary/softmax", partial(measure_step, output="softmax", steps=3)),
        Row("vocabulary/sampled", partial(measure_step, output="sampled", steps=100), targets, baseline),
        Row("vocabulary/hierarchical", partial(measure_step, output="hierarchical", steps=100), targets, baseline),
    ]


def _perplexity() -> list[Row]:
    """Measure what the two approximations of the softmax cost in exact perplexity."""

    def measure(**output: object) -> TrainAndScore:
        settings = {"model.width": 128, "model.decoder.hidden": 128, "model.dropout": 0.1, "model.output": output}
        return TrainAndScore("ptb", "language-model", {"steps": 1500}, measures.perplexity, settings)

    def ratio(figures: Figures, softmax: Figures) -> Figures:
        return {"Ratio": figures["Perplexity"] / softmax["Perplexity"]}

    baseline = Baseline("perplexity/softmax", ratio)
    return [
        Row("perplexity/softmax", measure(kind="softmax")),
        Row("perplexity/sampled", measure(kind="sampled", local=2000), [at_most("Ratio", 1.15)], baseline),
        Row("perplexity/hierarchical", measure(kind="hierarchical"), [at_most("Ratio", 1.3)], baseline),
    ]


ROWS = [
    *_vocabulary(),  # first, since its child processes inherit this one's peak of memory, which training raises
    *_parts(),
    *_encoding(),
    *_rare_words(),
    *_sets(),
    *_scan(),
    *_copying(),
    *_inflection(),
    *_perplexity(),
]
SUITE = Suite(lambda options: ROWS, add_trial_options)
