"""The tables of docs/models.md: what is trained, for how long, and the floors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from benchmarks import mechanisms_data as measures
from seqlens.nn.attention import SCORES
from seqlens.nn.cells import CELLS

Settings = dict[str, Any]


@dataclass(frozen=True)
class Row:
    name: str
    preset: str
    settings: Settings = field(default_factory=dict)
    floors: dict[str, float] = field(default_factory=dict)  # a ceiling where lower is better
    data: str | None = None  # if not the table's


@dataclass(frozen=True)
class Table:
    data: str
    budget: Settings
    measure: Callable[..., measures.Figures]
    rows: list[Row]
    relative: str | None = None  # this figure is also given as a ratio to the first row's


def _model(**settings: Any) -> Settings:
    return {f"model.{key.replace('__', '.')}": value for key, value in settings.items()}


def _tokens(kind: str) -> Settings:
    return {"tokens.source": kind, "tokens.target": kind}


_FAST = {"training.learning_rate": 0.01}
_SMALL = _FAST | _model(
    width=64, encoder__hidden=64, decoder__hidden=64, attention__score="scaled", attention__projections=True
)
_TRANSFORMER = _FAST | _model(width=64, encoder__layers=2, decoder__layers=2)
_UNGATED = ("sigmoid", "tanh", "relu")


def _part(name: str, floor: float | None = 15, preset: str = "lstm", **changes: Any) -> Row:
    base = {"lstm": _SMALL, "transformer": _TRANSFORMER}.get(preset, {})
    return Row(name, preset, base | _model(**changes), {} if floor is None else {"Word error": floor})


_PARTS = [
    *(_part(kind, None if kind in _UNGATED else 15, encoder__cell=kind, decoder__cell=kind) for kind in CELLS),
    *(_part(kind, attention__score=kind) for kind in SCORES if kind != "scaled"),
    _part("heads", attention__heads=4),
    _part("hops", attention__hops=2),
    _part("coverage", attention__coverage=True),
    _part("hard", 25, attention__weighting="hard"),
    # The usual radius of 10 would span whole words.
    *(_part(kind, attention__weighting={"kind": kind, "radius": 4}) for kind in ("local-m", "local-p")),
    _part("monotonic", attention__weighting="monotonic", attention__score="additive"),
    _part("structured", attention__weighting="structured"),
    _part("transformer", preset="transformer"),
    _part("tree", preset="transformer", encoder__attention__weighting="tree"),
    _part("marginal", output="marginal", decoder="plain", tie_embeddings="none"),
    *(_part(kind, None, output=kind) for kind in ("hierarchical", "sampled")),
    *(_part(kind, None, inputs=kind) for kind in ("one-hot", "characters")),
    *(_part(name, preset=name) for name in ("bahdanau", "luong")),
]


def _encodings(settings: Settings) -> list[Row]:
    attending = _model(decoder__attends=True, attention__heads=1)
    return [
        Row("forward", "sutskever", settings | _model(encoder__reverse=False)),
        Row("reversed", "sutskever", settings),
        Row("attention", "sutskever", settings | attending),
    ]


_WORDS = _tokens("words") | {"training.metric": "bleu", "search.length_penalty": 1.0}
_COPIES = {"Unseen name": 90, "BLEU": 60}
_LANGUAGE_MODEL = _tokens("symbols") | {"training.label_smoothing": 0, "training.validate_every": 10**9}
_LANGUAGE_MODEL |= _model(width=128, encoder__hidden=8, decoder="plain", decoder__hidden=128, dropout=0.1)

TABLES = {
    "parts": Table("french", {"minutes": 2}, measures.word_error, _PARTS),
    "encoding": Table(
        "french",
        {"steps": 400},
        measures.by_length,
        _encodings(_FAST | _model(width=64, encoder__hidden=64, decoder__hidden=64)),
    ),
    "encoding-sentences": Table("multi30k", {"steps": 2000}, measures.by_length, _encodings({})),
    "rare-words": Table(
        "multi30k",
        {"minutes": 5},
        measures.rare_words,
        [Row("words", "auto", _WORDS), Row("bpe", "auto", _tokens("bpe"))],
    ),
    "sets": Table(
        "french",
        {"steps": 300},
        measures.under_shuffling,
        [Row(kind, "transformer", _TRANSFORMER | _model(positions=kind)) for kind in ("sinusoidal", "none")],
    ),
    "scan": Table(
        "scan/simple",
        {"minutes": 3},
        measures.accuracy,
        [
            Row("simple", "lstm", _SMALL, {"Accuracy": 99}),
            Row("length", "lstm", _SMALL, data="scan/length"),
            Row("add-jump", "lstm", _SMALL, data="scan/addprim_jump"),
        ],
    ),
    "copying": Table(
        "e2e",
        {"minutes": 10},
        measures.names_and_bleu,
        [
            Row("plain", "pointer-generator", _WORDS | _model(output="softmax", attention__coverage=False)),
            Row("copynet", "copynet", _WORDS, _COPIES),
            Row("pointer-generator", "pointer-generator", _WORDS, _COPIES),
        ],
    ),
    "inflection": Table(
        "turkish",
        {"minutes": 5},
        measures.accuracy,
        [
            Row("auto", "auto"),
            *(Row(f"auto-{kind}", "auto", _model(output=kind)) for kind in ("copynet", "pointer-generator")),
            *(Row(name, name) for name in ("bahdanau", "copynet", "pointer-generator")),
        ],
    ),
    "perplexity": Table(
        "ptb",
        {"steps": 3000},
        measures.exact_perplexity,
        [
            Row("softmax", "lstm", _LANGUAGE_MODEL),
            Row(
                "sampled", "lstm", _LANGUAGE_MODEL | _model(output={"kind": "sampled", "local": 2000}), {"Ratio": 1.15}
            ),
            Row("hierarchical", "lstm", _LANGUAGE_MODEL | _model(output="hierarchical"), {"Ratio": 1.3}),
        ],
        relative="Perplexity",
    ),
}
LOWER_IS_BETTER = ("Word error", "Ratio", "Peak GB")
