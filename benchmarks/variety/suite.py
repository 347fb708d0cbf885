"""The suite `variety`: default options on numbers, code, capitals, Chinese, and data that strains a short budget."""

import json
import sys
from functools import partial
from pathlib import Path
from statistics import fmean

import seqlens
from benchmarks.common.errors import BenchmarkError
from benchmarks.common.files import read_lines, write_lines
from benchmarks.common.processes import SEQLENS, Cost, run_on_cpu
from benchmarks.common.rows import Figures, Job, Row, Suite, at_least, at_most
from benchmarks.variety import corpora
from benchmarks.variety.corpora import Pairs
from seqlens.data.cmudict import cmudict_splits
from seqlens.workflows.folder.layout import ModelFolder

_TEST_PAIRS = 1000
_SHORT_BUDGET_MINUTES = 0.4
_LARGE_VALIDATION_PAIRS = 9000


def _save(job: Job, name: str, pairs: Pairs) -> Path:
    path = job.folder / f"{name}.jsonl"
    write_lines(path, [json.dumps({"source": source, "target": target}) for source, target in pairs])
    return path


def _train(job: Job, pairs: Pairs, *flags: str | Path) -> Cost:
    command = [*SEQLENS, "train", _save(job, "train", pairs), "--out", job.folder / "model", *flags]
    return run_on_cpu(command, job.folder / "train.log")


def _evaluate(job: Job, pairs: Pairs) -> dict:
    log = job.folder / "test.log"
    run_on_cpu([*SEQLENS, "evaluate", job.folder / "model", _save(job, "test", pairs), "--json"], log)
    return json.loads(read_lines(log)[-1])


def _addition(job: Job) -> Figures:
    train, test = corpora.hold_out_sources(corpora.additions(5000 + _TEST_PAIRS), _TEST_PAIRS)
    _train(job, train, "--minutes", "1")
    return {"Accuracy": _evaluate(job, test)["accuracy"]}


def _code(job: Job) -> Figures:
    """Count the functions that come back byte for byte from the ids of a model's own target tokens."""
    pairs = corpora.python_functions(1000)
    _train(job, pairs, "--valid", _save(job, "valid", pairs[:2]), "--steps", "1", "--no-report")
    tokenizer = ModelFolder(job.folder / "model").read_spec().tokenizers.target
    read = [example.target for example in seqlens.open_data(job.folder / "train.jsonl")]
    given_back = [tokenizer.decode(tokenizer.encode(target)) for target in read]
    return {"Unchanged, %": 100 * fmean(text == code for text, (_, code) in zip(given_back, pairs, strict=True))}


def _capitals(job: Job) -> Figures:
    """Count the demo's test words that are pronounced as they are in lower case."""
    run_on_cpu([*SEQLENS, "demo", "--out", job.folder / "model"], job.folder / "demo.log")
    model = seqlens.load(job.folder / "model", device="cpu")
    words = [word for word, _ in cmudict_splits()["test"]]
    expected = model.predict(words)

    def percent_same(variants: list[str]) -> float:
        return 100 * fmean(map(str.__eq__, model.predict(variants), expected))

    return {
        "Capitalised, %": percent_same([word.capitalize() for word in words]),
        "In capitals, %": percent_same([word.upper() for word in words]),
    }


def _chinese(job: Job, into_chinese: bool) -> Figures:
    """Compare the BLEU of `seqlens evaluate` with that of sacreBLEU's own command line on `seqlens predict`."""
    pairs = corpora.english_chinese(job.workspace.data)
    language_pair = "en-zh"
    if not into_chinese:
        pairs = [(chinese, english) for english, chinese in pairs]
        language_pair = "zh-en"
    train, test = corpora.hold_out_sources(pairs, _TEST_PAIRS)
    _train(job, train, "--minutes", "3")
    ours = _evaluate(job, test)

    sources, references, outputs = (job.folder / f"{name}.txt" for name in ("sources", "references", "outputs"))
    write_lines(sources, [source for source, _ in test])
    write_lines(references, [target for _, target in test])
    run_on_cpu([*SEQLENS, "predict", job.folder / "model", sources, "--out", outputs], job.folder / "predict.log")
    log = job.folder / "sacrebleu.log"
    run_on_cpu([sys.executable, "-m", "sacrebleu", references, "-i", outputs, "-l", language_pair, "-w", "6"], log)
    theirs = json.loads(log.read_text(encoding="utf-8"))
    if theirs["signature"] != ours["bleu_signature"]:
        raise BenchmarkError(f"sacreBLEU's signature is {theirs['signature']}, and ours {ours['bleu_signature']}.")
    return {"BLEU": ours["bleu"], "Off sacreBLEU by": abs(ours["bleu"] - theirs["score"])}


def _short_budget(job: Job, pairs: Pairs, *flags: str | Path) -> Figures:
    cost = _train(job, pairs, "--minutes", str(_SHORT_BUDGET_MINUTES), *flags)
    budget = 60 * _SHORT_BUDGET_MINUTES
    return {"Budget, s": budget, "Command, s": cost.seconds, "Off by, %": 100 * abs(cost.seconds / budget - 1)}


def _documents(job: Job) -> Figures:
    return _short_budget(job, corpora.documents(job.workspace.data))


def _large_validation(job: Job) -> Figures:
    pairs = corpora.captions(job.workspace.data)
    valid = _save(job, "valid", pairs[-_LARGE_VALIDATION_PAIRS:])
    return _short_budget(job, pairs[:-_LARGE_VALIDATION_PAIRS], "--valid", valid)


_SAME_BLEU = [at_most("Off sacreBLEU by", 1e-5)]
_ON_TIME = [at_most("Off by, %", 10)]
ROWS = [
    Row("addition", _addition, [at_least("Accuracy", 80)]),
    Row("code", _code, [at_least("Unchanged, %", 100)]),
    Row("capitals", _capitals, [at_least("Capitalised, %", 100), at_least("In capitals, %", 100)]),
    Row("chinese/from-english", partial(_chinese, into_chinese=True), _SAME_BLEU),
    Row("chinese/into-english", partial(_chinese, into_chinese=False), _SAME_BLEU),
    Row("minutes/documents", _documents, _ON_TIME),
    Row("minutes/large-validation", _large_validation, _ON_TIME),
]
SUITE = Suite(lambda options: ROWS)
