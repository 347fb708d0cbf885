"""Measures a table of docs/models.md, keeping finished rows. Exits with 1 if a floor is missed, and 2 on an error."""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

from benchmarks import mechanisms_measures as measures
from benchmarks.mechanisms_vocabulary import measure_step
from benchmarks.runner import Figures, Job, Row, Settings, Table, main, trained
from benchmarks.runner import model_settings as _model
from seqlens.nn.attention import SCORES
from seqlens.nn.cells import CELLS


def _tokens(kind: str | Settings) -> Settings:
    return {"tokens.source": kind, "tokens.target": kind}


_FAST = {"training.learning_rate": 0.01, "training.weight_decay": 0.1, "model.dropout": 0.1}
_NARROW = _FAST | _model(width=64, encoder__hidden=64, decoder__hidden=64)
_SMALL = _NARROW | _model(attention__score="scaled", attention__projections=True)
_TRANSFORMER = _FAST | _model(width=64, encoder__layers=2, decoder__layers=2)
_UNGATED = ("sigmoid", "tanh", "relu")
_WORDS = _tokens("words") | {"training.metric": "bleu", "search.length_penalty": 1.0}
_JOINT_SUBWORDS = _tokens({"kind": "bpe", "size": 2000}) | _model(tie_embeddings="all")
_LANGUAGE_MODEL = _model(width=128, decoder__hidden=128, dropout=0.1)


def _part(name: str, floor: float | None = 15, preset: str = "lstm", **changes: Any) -> Row:
    settings = {"lstm": _SMALL, "transformer": _TRANSFORMER}.get(preset, {}) | _model(**changes)
    run = trained("french", preset, settings, {"minutes": 2}, measures.word_error)
    return Row(name, run, most={} if floor is None else {"Word error": floor})


_PARTS = [
    *(_part(kind, None if kind in _UNGATED else 15, encoder__cell=kind, decoder__cell=kind) for kind in CELLS),
    *(_part(kind, attention__score=kind) for kind in SCORES if kind != "scaled"),
    _part("hard", 25, attention__weighting="hard"),
    # The usual radius of 10 would span whole words.
    *(_part(kind, attention__weighting={"kind": kind, "radius": 4}) for kind in ("local-m", "local-p")),
    _part("monotonic", attention__weighting="monotonic", attention__score="additive"),
    _part("structured", attention__weighting="structured"),
    _part("tree", preset="transformer", encoder__attention__weighting="tree"),
    _part("transformer", preset="transformer"),
]
_RECENT = {"kind": "lstmn", "recency": 2}
_ADDITIONS = {
    "base": {},
    "lstmn-recency": _model(**dict.fromkeys(("encoder__cell", "decoder__cell"), _RECENT)),
    "heads": _model(attention__heads=4),
    "hops": _model(attention__hops=2),
    "coverage": _model(attention__coverage=True),
    "marginal": _model(output="marginal", decoder="plain", tie_embeddings="none"),
}


def _encodings(data: str, steps: int, settings: Settings) -> Table:
    changes = {
        "forward": _model(encoder__reverse=False),
        "reversed": {},
        "attention": _model(decoder__attends=True, attention__heads=1),
    }
    runs = (
        trained(data, "sutskever", settings | each, {"steps": steps}, measures.by_length) for each in changes.values()
    )
    return Table(list(map(Row, changes, runs)))


def _scan(name: str, split: str, least: Figures) -> Row:
    return Row(name, trained(f"scan/{split}", "lstm", _SMALL, {"steps": 4000}, measures.accuracy), least)


def _copying(name: str, preset: str, least: Figures, **changes: Any) -> Row:
    return Row(name, trained("e2e", preset, _WORDS | _model(**changes), {"minutes": 2}, measures.names_and_bleu), least)


def _inflection(output: str) -> Row:
    run = trained("turkish", "auto", _model(output=output), {"minutes": 2}, measures.accuracy_and_validation)
    return Row(output, run, {"Accuracy": 85})


def _perplexity(output: Settings, most: Figures) -> Row:
    run = trained(
        "ptb", "language-model", _LANGUAGE_MODEL | _model(output=output), {"steps": 1500}, measures.exact_perplexity
    )
    return Row(output["kind"], run, most=most)


def _step(output: str, job: Job) -> Figures:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        steps = job.args.steps or (3 if output == "softmax" else 100)
        return pool.submit(measure_step, output, job.args.data, steps).result()


_COPIES = {"Unseen name": 90, "BLEU": 60}
TABLES = {
    "parts": Table(_PARTS),
    "additions": Table(
        [
            Row(
                name,
                trained("french", "lstm", _SMALL | changes, {"steps": 1000}, measures.word_error),
                most={"Word error": 15},
            )
            for name, changes in _ADDITIONS.items()
        ]
    ),
    "encoding": _encodings("french", 600, _NARROW),
    "rare-words": Table(
        [
            Row(name, trained("multi30k", "auto", settings, {"steps": 4000}, measures.rare_words))
            for name, settings in (("words", _WORDS), ("bpe", _JOINT_SUBWORDS))
        ]
    ),
    "sets": Table(
        [
            Row(
                kind,
                trained(
                    "french",
                    "transformer",
                    _TRANSFORMER | _model(positions=kind),
                    {"steps": 500},
                    measures.under_shuffling,
                ),
            )
            for kind in ("sinusoidal", "none")
        ]
    ),
    "scan": Table(
        [
            _scan("simple", "simple", {"Accuracy": 99}),
            _scan("length", "length", {}),
            _scan("add-jump", "addprim_jump", {}),
        ]
    ),
    "copying": Table(
        [
            _copying("plain", "pointer-generator", {}, output="softmax", attention__coverage=False),
            *(_copying(name, name, _COPIES) for name in ("copynet", "pointer-generator")),
        ]
    ),
    "inflection": Table([_inflection(kind) for kind in ("softmax", "pointer-generator", "copynet")]),
    "vocabulary": Table(
        [
            Row("softmax", partial(_step, "softmax")),
            *(
                Row(kind, partial(_step, kind), {"Speed-up": 10}, {"Peak GB": 8})
                for kind in ("sampled", "hierarchical")
            ),
        ],
        lambda row, first: {"Speed-up": first["Step, ms"] / row["Step, ms"]},
    ),
    "perplexity": Table(
        [
            _perplexity({"kind": "softmax"}, {}),
            _perplexity({"kind": "sampled", "local": 2000}, {"Ratio": 1.15}),
            _perplexity({"kind": "hierarchical"}, {"Ratio": 1.3}),
        ],
        lambda row, first: {"Ratio": row["Perplexity"] / first["Perplexity"]},
    ),
}

if __name__ == "__main__":
    sys.exit(main("mechanisms", __doc__, TABLES))
