"""The public names that show only when seqlens runs: JSON keys, columns, attributes, routes and the graphs' tensors."""

import csv
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from compatibility.store import WORDS
from serving.servers import on_thread

import seqlens
from seqlens.cli import run

STORED = Path(__file__).with_name("folders") / "1-lstm"
ATTRIBUTES = {
    "Model": "path validation",
    "Embedding": "vectors texts",
    "Alignment": "links scores",
    "presets": "list_presets preset_text",
    "trace": "source target source_tokens source_ids decoder_tokens decoder_ids target_tokens log_probs "
    "encoder_states decoder_states",
    "trace[head]": "weights scores queries keys values bias mask query_tokens key_tokens",
    "terms": "fitted",
    "components[head]": "queries keys counting",
    "components[head].keys": "temporal input token_ids",
    "show": "save",
}
# What lies under these keys is listed elsewhere, is named after the data, or is there only for some results.
UNLISTED_INSIDE = {"advice", "agreement", "description", "model", "scores", "states", "verdicts", "instances"}
MAX_DEPTH = 3


def key_paths(value, path=()):
    """Yield the dotted path of each key in some JSON. The items of a list share its path."""
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, path)
    elif isinstance(value, dict) and len(path) < MAX_DEPTH:
        for key, inner in value.items():
            yield ".".join([*path, key])
            if key not in UNLISTED_INSIDE:
                yield from key_paths(inner, (*path, key))


def columns_of(table):
    with table.open(encoding="utf-8-sig", newline="") as lines:
        return next(csv.reader(lines, delimiter="\t"))


def predicted(source, work, *flags):
    (work / "inputs.txt").write_text(source)
    assert run(["predict", str(STORED), f"{work}/inputs.txt", "--json", "--out", f"{work}/outputs.jsonl", *flags]) == 0
    return json.loads((work / "outputs.jsonl").read_text(encoding="utf-8"))


def json_keys(model, pairs, explanation, work):
    with_bleu_and_a_repeat = [*pairs, (pairs[0][0], "A B C D E")]
    results = {
        "predict": [
            predicted(pairs[0][0], work, "--nbest", "2"),
            predicted(pairs[0][0], work, "--min-confidence", "1"),
        ],
        "evaluate": model.evaluate(with_bleu_and_a_repeat),
        "summary": explanation.summary,
        "comparison": seqlens.compare([model], pairs).summary,
        "why": seqlens.why(model, pairs[0][0], "ABC", data=WORDS).summary,
        "diff": seqlens.diff(model, model, pairs).summary,
    }
    for name, result in results.items():
        yield from (f"json {name} {path}" for path in key_paths(result))


def columns(model, pairs, work):
    model.predict([pairs[0][0]], min_confidence=1, review=work / "review.tsv")
    model.evaluate(pairs, out=work / "evaluate.tsv")
    seqlens.audit(pairs, out=work, minutes=0.01)
    for name in ("review", "evaluate", "suspects"):
        yield from (f"column {name} {column}" for column in columns_of(work / f"{name}.tsv"))


def attributes(model, pairs, explanation):
    trace = model.trace(pairs[0])
    head = next(iter(trace))
    results = {
        "Model": model,
        "Embedding": seqlens.embed(model, pairs),
        "Alignment": seqlens.align(pairs, model=model),
        "presets": seqlens.presets,
        "trace": trace,
        "trace[head]": trace[head],
        "terms": explanation.terms(trace),
        "components[head]": explanation.components[head],
        "components[head].keys": explanation.components[head].keys,
        "show": model.show(pairs[0][0]),
    }
    for name, result in results.items():
        yield from (f"python {name}.{each}" for each in ATTRIBUTES[name].split() if hasattr(result, each))


def http(model):
    """The routes that the manual lists, and the keys of their bodies. The live page's own route is internal."""
    with on_thread(model) as served:
        schema = served.http.get("/openapi.json").json()
        for page in ("/", "/docs", "/openapi.json"):
            if served.http.get(page).status_code == 200:
                yield f"route GET {page}"

    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            yield f"route {method.upper()} {path}"
            yield from (f"route {method.upper()} {path} status {status}" for status in operation["responses"])

    request = schema["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    for name, body in (schema["components"]["schemas"] | {"PredictRequest": request}).items():
        yield from (f"http {name}.{key}" for key in body["properties"])


def graphs(model, work):
    """The tensors by which a program in another language runs an export. Those with a number vary by network."""
    for file in seqlens.export(model, format="onnx", out=work / "onnx").glob("*.onnx"):
        graph = onnx.load(file, load_external_data=False).graph
        for side, tensors in {"input": graph.input, "output": graph.output}.items():
            yield from (f"onnx {file.name} {side} {tensor.name.rstrip('0123456789')}" for tensor in tensors)


def names():
    model = seqlens.load(STORED, device="cpu")
    pairs = [(example.source, example.target) for example in seqlens.open_data(STORED / "held-out.jsonl")]
    explanation = seqlens.explain(model, pairs, held_out=2)
    with TemporaryDirectory() as folder:
        work = Path(folder)
        yield from json_keys(model, pairs, explanation, work)
        yield from columns(model, pairs, work)
        yield from graphs(model, work)
    yield from attributes(model, pairs, explanation)
    yield from http(model)
