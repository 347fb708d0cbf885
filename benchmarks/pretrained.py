"""What `explain` and `align --model` achieve on published models: python -m benchmarks.pretrained DATA [ROW]...

DATA is a folder with multi30k/val.{en,fr}.gz, multi30k/test_2016_flickr.en.gz and
hansards-gold/test.{src-tgt,gold}.gz.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

import seqlens
from benchmarks.datasets import find, lines
from benchmarks.errors import BenchmarkError
from benchmarks.hardware import describe_hardware
from benchmarks.pretrained_speech import synthesise, word_time_errors
from seqlens.analysis.heads.measure import measure_heads
from seqlens.core.hooks import SITES
from seqlens.workflows.explain.measure import Plan, measurements_of

T5, PREFIX = "google-t5/t5-small", "translate English to French: "
Figures = Iterator[tuple[str, str]]


def _files(data: Path) -> list[Path]:
    return [find(data, f"multi30k/val.{language}") for language in ("en", "fr")]


def exactness(data: Path, work: Path) -> Figures:
    """The largest error of rebuilt weights, and how far a constant added to all keys moves a share."""
    clips = synthesise(lines(data, "multi30k/val.en")[:6], work)[0]
    for name, prefix in ((T5, PREFIX), ("facebook/bart-base", ""), ("openai/whisper-tiny", "")):
        model = seqlens.load(name, prefix=prefix, device="cpu")
        examples = model.read(clips if model.info.is_audio else _files(data), None)[:40]
        plain, shifted = (
            measure_heads(list(model.predictor.trace(examples, hook))).heads
            for hook in (None, lambda point, tensor: tensor + 1 if point.name == "keys" else tensor)
        )
        moves = [
            abs(share - after.terms.shares[query][key])
            for before, after in zip(plain, shifted, strict=True)
            for query, row in before.terms.shares.items()
            for key, share in row.items()
        ]
        yield f"{name}: max_error of {len(plain)} heads", f"{max(head.terms.max_error for head in plain):.1e}"
        yield f"{name}: largest move of a share", f"{max(moves):.1e}"


def shares(data: Path, work: Path) -> Figures:
    model = seqlens.load(T5, prefix=PREFIX, device="cpu")
    examples = model.read(_files(data), None)[:1000]
    stock = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5).eval()
    batches = [
        model.predictor.encoder_inputs(pairs) | {"decoder_input_ids": pairs.decoder_inputs.ids, "use_cache": False}
        for pairs in model.predictor.batches(examples)
    ]
    with torch.inference_mode():
        stock(**batches[0])
        start = time.perf_counter()
        for batch in batches:
            stock(**batch)
    plain, start = time.perf_counter() - start, time.perf_counter()
    heads = measurements_of(model.predictor, examples, Plan(sites=SITES, prefix=PREFIX), merge_words=True).heads
    ours = time.perf_counter() - start
    yield f"Shares of {len(heads)} heads; plain forward passes", f"{ours:.1f} s; {plain:.1f} s: {ours / plain:.2f}×"


def command(data: Path, work: Path) -> Figures:
    yield from _explained("The default command", work, *_files(data))


def long_source(data: Path, work: Path) -> Figures:
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    ids = tokenizer(PREFIX + " ".join(lines(data, "multi30k/val.en")[:60]), verbose=False).input_ids[:511]
    text = tokenizer.decode(ids).removeprefix(PREFIX)
    yield from _explained("512 tokens", work, *_files(data), "--limit", "40", "--held-out", "0", "--text", text)


def _explained(title: str, work: Path, *arguments: str | Path) -> Figures:
    start = time.perf_counter()
    line = [sys.executable, "-m", "seqlens", "explain", T5, *arguments, "--prefix", PREFIX, "--out", work]
    _, status, usage = os.wait4(subprocess.Popen([*line, "--device", "cpu"], stdout=sys.stderr).pid, 0)
    if status:
        raise BenchmarkError("seqlens explain failed.")
    yield f"{title}: time; peak memory", f"{time.perf_counter() - start:.0f} s; {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
    heads = json.loads((work / "summary.json").read_text(encoding="utf-8"))["heads"]
    yield f"{title}: max_error", f"{max(head['max_error'] for head in heads):.1e}"
    opening, slowest = _browse(work / "report.html")
    size = (work / "report.html").stat().st_size / 1e6
    yield f"{title}: report; opening; slowest click", f"{size:.1f} MB; {opening:.2f} s; {slowest:.2f} s"


def _browse(report: Path) -> tuple[float, float]:
    """Seconds until the first example is on the screen, and the longest such wait after a click."""
    from playwright.sync_api import sync_playwright

    drawn = """async (selector) => {
        const frame = () => new Promise(requestAnimationFrame), start = selector ? performance.now() : 0;
        if (selector) document.querySelector(selector).click();
        while (!document.querySelector("#example-map:not([aria-busy]) canvas")) await frame();
        await frame(), await frame();
        return (performance.now() - start) / 1000;
    }"""
    clicks = [
        ".head-cell",
        "[data-toggle=merge]",
        "[data-toggle=hideSpecial]",
        "[data-choice=colouring] [value=tokens]",
    ]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(offline=True).new_page()
        page.goto(report.as_uri())
        opening = page.evaluate(drawn, None)
        return opening, max(
            page.evaluate(drawn, click) for click in [*clicks, '.head-cell[value="9"]', "#terms button"]
        )


def alignment(data: Path, work: Path) -> Figures:
    pairs, gold = (find(data, f"hansards-gold/test.{name}") for name in ("src-tgt", "gold"))
    scores = seqlens.align(pairs, model=T5, prefix=PREFIX, gold=gold, gold_base=1).scores
    yield "Hansards test: AER; precision; recall", "{aer:.1f}; {precision:.1f}; {recall:.1f}".format(**scores)


def speech(data: Path, work: Path, name: str = "openai/whisper-tiny") -> Figures:
    clips, starts = synthesise(lines(data, "multi30k/test_2016_flickr.en")[:40], work)
    ours = seqlens.explain(seqlens.load(name, source_language="en"), clips, held_out=0).summary["alignment_heads"]
    theirs = transformers.GenerationConfig.from_pretrained(name).alignment_heads
    yield f"{name}: our heads; published; both", f"{len(ours)}; {len(theirs)}; {sum(head in theirs for head in ours)}"
    for title, errors in zip(("ours", "published"), word_time_errors(name, clips, starts, ours, theirs), strict=True):
        figures = f"{1000 * errors.mean():.0f} ms; {1000 * errors.median():.0f} ms; {(errors < 0.1).float().mean():.0%}"
        yield f"Error of {len(errors)} word starts, {title}: mean; median; under 100 ms", figures


ROWS: dict[str, Callable[[Path, Path], Figures]] = {
    row.__name__: row for row in (exactness, shares, command, long_source, alignment, speech)
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(ROWS):
        sys.exit(f"{__doc__}The rows: {', '.join(ROWS)}.")
    try:
        for row in sys.argv[2:] or ROWS:
            with TemporaryDirectory() as folder:
                for measure, figure in ROWS[row](Path(sys.argv[1]), Path(folder)):
                    print(f"| {measure} | {figure} |", flush=True)
    except (BenchmarkError, seqlens.SeqlensError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"Measured on: {describe_hardware()}, torch {torch.__version__}, transformers {transformers.__version__}")
