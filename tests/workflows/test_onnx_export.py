import json
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import pytest
from helpers import ROOT, SMALL, reversal_pairs

import seqlens
from seqlens import SeqlensError
from seqlens.core.examples import Example

pytest.importorskip("onnxruntime")

PAIRS = reversal_pairs(340)
WORDS = [source for source, _ in PAIRS[:40]]
INFLECTED = [(word, word + ("ler" if n % 2 else "da"), "PL" if n % 2 else "LOC") for n, (word, _) in enumerate(PAIRS)]
SENTENCES = [
    (f"{one} {other}, é", f"{other.upper()} {one.upper()}.")
    for (one, _), (other, _) in zip(PAIRS, PAIRS[7:], strict=False)
]
SUBWORDS = {f"tokens.{side}": {"kind": "bpe", "size": 60} for side in ("source", "target")}

# The rows to train on, the inputs, and the arguments of `train`.
CASES = {
    "edits": (INFLECTED[40:], [(word + "ж", "PL") for word in WORDS], {"ensemble": 2}),
    "pointer": (
        INFLECTED[40:],
        [(word + "ж", "LOC") for word in WORDS],
        {"preset": "lstm", "settings": SMALL | {"model.output": "pointer-generator"}},
    ),
    "subwords": (
        SENTENCES[40:],
        [source for source, _ in SENTENCES[:40]],
        {"settings": SMALL | SUBWORDS, "preset": "lstm"},
    ),
    "classifier": (
        [(" ".join(word), word[0]) for word, _ in PAIRS],
        [" ".join(word) for word in WORDS],
        {"preset": "classifier"},
    ),
    "lexicon": (
        PAIRS[20:],
        WORDS,
        {
            "preset": "lstm",
            "settings": SMALL | {"training.remember": True},
            "wordlist": [target for _, target in PAIRS],
        },
    ),
}

ONLY_RUNTIME = """
import json, sys

class Absent:
    allowed = {*sys.stdlib_module_names, "seqlens", "numpy", "onnxruntime", "sentencepiece"}

    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] not in self.allowed:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
import seqlens

folder, inputs, options = json.loads(sys.argv[1])
model = seqlens.ExportedModel(folder)
if "review" in options:
    print(json.dumps(model.predict(inputs, **options)))
    sys.exit()
found = model.search(inputs, **options)
print(json.dumps([[each.text, each.confidence] for each in found]))
"""


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    rows, inputs, arguments = CASES[request.param]
    home = tmp_path_factory.mktemp(request.param)
    if "wordlist" in arguments:
        (home / "words.txt").write_text("\n".join(arguments["wordlist"]))
        arguments = arguments | {"wordlist": home / "words.txt"}
    model = seqlens.train(rows, out=home / "model", steps=40, report=False, **arguments)
    return model, seqlens.export(model), [*inputs, "", inputs[0]]


@pytest.fixture(scope="module")
def export(trained, tmp_path_factory):
    return seqlens.export(trained, out=tmp_path_factory.mktemp("export"))


def assert_close(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        assert_close([ours[key] for key in ours], [theirs[key] for key in ours])
    elif isinstance(ours, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_close(one, other)
    elif isinstance(ours, float):
        assert theirs == pytest.approx(ours, abs=2e-3)
    else:
        assert ours == theirs


@pytest.mark.parametrize("beam", [1, 4])
def test_an_export_gives_all_that_search_gives(case, beam):
    model, folder, inputs = case
    assert folder == model.path / "onnx"
    ours, theirs = (
        each.search(inputs, beam=beam, nbest=min(beam, 2)) for each in (model, seqlens.ExportedModel(folder))
    )
    assert ours[0].confidence is not None
    assert_close(list(map(asdict, ours)), list(map(asdict, theirs)))


def test_the_runtime_needs_only_numpy_onnx_runtime_and_sentencepiece(case):
    model, folder, inputs = case
    done = subprocess.run(
        [sys.executable, "-c", ONLY_RUNTIME, json.dumps([str(folder), inputs, {}])], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert_close([[each.text, each.confidence] for each in model.search(inputs)], json.loads(done.stdout))


def test_int8_is_smaller_and_gives_nearly_the_same_probabilities(case, tmp_path):
    model, folder, inputs = case
    rounded = seqlens.export(model, out=tmp_path, quantization="int8")
    sizes = [(each / "weights.bin").stat().st_size for each in (rounded, folder)]
    assert sizes[0] < sizes[1]
    outputs = model.predict(inputs[:10])
    pairs = [replace(example, target=text) for example, text in zip(model.parse(inputs[:10]), outputs, strict=True)]
    ours, theirs = (map(sum, each.predictor.token_log_probs(pairs)) for each in (model, seqlens.load(rounded)))
    assert list(theirs) == pytest.approx(list(ours), rel=0.05, abs=0.2)


def test_controls_work_in_the_runtime_alone(trained, export, tmp_path):
    (tmp_path / "lexicon.tsv").write_text("abc\tfirst\nhgf\tsecond\n")
    (tmp_path / "glossary.tsv").write_text("fed\tBAD\nhhh\tAAA\n")
    files = {name: str(tmp_path / f"{name}.tsv") for name in ("lexicon", "glossary")}
    options = files | {"no_repeat": 2, "min_length": 2, "split_sentences": True}
    inputs = ["abc", "fed", "aaaaa", "Abc. Def."]
    done = subprocess.run(
        [sys.executable, "-c", ONLY_RUNTIME, json.dumps([str(export), inputs, options])], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert_close([[each.text, each.confidence] for each in trained.search(inputs, **options)], found)
    assert found[0][0] == "first" and "AAA" not in found[2][0]


def test_the_runtime_alone_withholds_what_the_model_does(trained, export, tmp_path):
    inputs = ["abcde", "abcdefghabcdefgh"]
    options = {"min_confidence": 0.5, "review": str(tmp_path / "review.csv")}
    outputs = trained.predict(inputs, **options)
    (tmp_path / "review.csv").write_text((tmp_path / "review.csv").read_text("utf-8") + "3,hgf,,0.1\n", "utf-8")
    done = subprocess.run(
        [sys.executable, "-c", ONLY_RUNTIME, json.dumps([str(export), inputs, options])], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == outputs == ["EDCBA", ""]
    assert [row.split(",")[1] for row in (tmp_path / "review.csv").read_text("utf-8").splitlines()[1:]] == inputs[1:]


def test_the_commands_take_an_export(cli, trained, export, pairs_file, tmp_path):
    (tmp_path / "inputs.txt").write_text("\n".join(WORDS))
    assert (
        cli("predict", export, tmp_path / "inputs.txt")[:2] == cli("predict", trained.path, tmp_path / "inputs.txt")[:2]
    )
    assert_close(trained.evaluate(PAIRS), seqlens.load(export).evaluate(PAIRS))
    status, _, errors = cli("predict", export, tmp_path / "inputs.txt", "--out", export / "ngrams.npz")
    assert (status, "is a file of the model" in errors) == (1, True)


def test_what_needs_the_network_is_refused_alike(cli, export, pairs_file, tmp_path):
    lines = [
        ["embed", export, pairs_file, "--neighbours", 1],
        ["generate", export, "--text", "abc"],
        ["align", pairs_file, "--model", export],
        ["diff", export, export, pairs_file, "--out", tmp_path],
        ["export", export, "--out", tmp_path],
    ]
    for line in lines:
        status, _, errors = cli(*line)
        assert status == 1 and "is an export, which only predicts and scores" in errors, line
    assert "its report has no heads" in cli("explain", export, pairs_file, "--limit", 5, "--out", tmp_path)[2]


def test_threads_share_an_export(export):
    model = seqlens.ExportedModel(export, inter_threads=2)
    expected = model.predict(WORDS)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: model.predict(WORDS, batch_size=3), range(4))) == [expected] * 4


def test_an_export_says_where_it_looked_and_what_it_copied(case):
    model, folder, inputs = case
    (example,) = model.parse(inputs[:1])
    (best,) = model.search(inputs[:1])[0].candidates
    alignment = seqlens.ExportedModel(folder).predictor.alignment(Example(example.source, best.text, example.features))
    if best.source_positions is None:
        assert alignment is None
        return
    assert [sum(row) for row in alignment.attention] == pytest.approx([1] * len(alignment.tokens), abs=1e-3)
    assert (alignment.copied is not None) == model.predictor.tokenizers.copies
    if "ж" in alignment.tokens:
        assert alignment.copied[alignment.tokens.index("ж")] == pytest.approx(1)


def test_a_wrong_graph_is_not_kept(trained, export, tmp_path, monkeypatch):
    from seqlens.exporters.onnx import decoders

    shutil.copytree(export, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(decoders, "_gates_first", lambda weight: weight)
    with pytest.raises(SeqlensError, match="does not agree with the model"):
        seqlens.export(trained, out=tmp_path, quantization="int8")
    assert seqlens.ExportedModel(tmp_path).predict(WORDS) == trained.predict(WORDS)


def test_every_damaged_or_missing_file_is_named(export, tmp_path):
    for name in json.loads((export / "seqlens.json").read_text())["checksums"]:
        copy = shutil.copytree(export, tmp_path / name)
        content = (copy / name).read_bytes()
        (copy / name).write_bytes(
            content.replace(b"a", b"b", 1) if b'"A"' not in content else content.replace(b'"A"', b'"Z"')
        )
        with pytest.raises(SeqlensError, match=re.escape(name)):
            seqlens.ExportedModel(copy)
        (copy / name).unlink()
        with pytest.raises(SeqlensError, match=re.escape(name)):
            seqlens.ExportedModel(copy)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("language-model", "text alone"),
        ("phrase-based", "only networks"),
        ("image-captioner", "no image tokens"),
        ("pointer-generator", "scores other than dot"),
        ("entailment", "a conditional encoder"),
    ],
)
def test_other_models_are_told_why_not(name, reason, tmp_path):
    with pytest.raises(SeqlensError, match=reason):
        seqlens.export(ROOT / "tests/compatibility/folders" / f"1-{name}", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_model_under_an_intervention_is_refused(trained, tmp_path):
    with pytest.raises(SeqlensError, match="interventions"):
        seqlens.export(trained.intervene("remove cross.0.0"), out=tmp_path)


@pytest.mark.parametrize("name", ["lstm", "transformer", "classifier"])
def test_a_folder_of_the_first_format_can_be_exported(name, tmp_path):
    folder = ROOT / "tests/compatibility/folders" / f"1-{name}"
    model = seqlens.load(folder)
    inputs = [example.source for example in model.read(folder / "examples.jsonl", None)]
    assert seqlens.ExportedModel(seqlens.export(model, format="onnx", out=tmp_path)).predict(inputs) == model.predict(
        inputs
    )


def test_the_manuals_program_runs_the_graphs(trained, export, capsys):
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/onnx.md").read_text(), re.DOTALL)
    exec(program.replace("runs/x/onnx", export.as_posix()).replace('"hello"', '"abc"'), {})
    assert capsys.readouterr().out == f"{list(trained.predict(['abc'], beam=1)[0])}\n"


def test_the_runtime_has_the_version_and_the_bounds_of_seqlens():
    whole, runtime = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (ROOT, ROOT / "runtime")
    )
    assert runtime["version"] == whole["version"]
    assert set(runtime["dependencies"]) < {*whole["dependencies"], *whole["optional-dependencies"]["export"]}


@pytest.mark.parametrize("format", ["onnx", "ctranslate2"])
def test_an_export_keeps_copy_through_off(format, tmp_path):
    settings = {"search.copy_through": False, "model.width": 16, "model.encoder.layers": 1, "model.decoder.layers": 1}
    model = seqlens.train(PAIRS, out=tmp_path, preset="transformer", settings=settings, steps=1, report=False)
    folder = seqlens.export(model, format=format)
    assert not seqlens.ExportedModel(folder).copied_kinds
    assert format == "ctranslate2" or not seqlens.load(folder).copied_kinds
