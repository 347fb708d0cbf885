"""The phrase-based model as users meet it."""

import gzip
import json
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import set_flags, shared_data, write_pairs
from phrases.toy import QUICK, sentence_pairs

import seqlens
from seqlens.workflows.train import phrases as phrase_training

PAIRS = sentence_pairs(200, seed=1)


def train(pairs, out, settings=None, **more):
    more = {"preset": "phrase-based", "report": False} | more
    return seqlens.train(pairs, out=out, settings=QUICK | (settings or {}), **more)


def files_of(folder):
    """All but the log, which holds times."""
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*") if path.name != "metrics.jsonl"}


def test_the_preset_learns_order_case_and_punctuation(translator, toy_files):
    assert translator.evaluate(toy_files[1])["accuracy"] >= 97
    assert translator.predict(["The sad bird follows Marie!"]) == ["L'oiseau triste suit Marie !"]


def test_unknown_words_pass_through_as_typed(translator):
    (found,) = translator.search(["The dog sees McZork&Co|||."])
    assert found.text == "Le chien voit McZork&Co|||." and found.unknown == ["McZork", "&", "Co", "|||"]


def test_a_sign_keeps_its_place_and_its_spaces_despite_one_odd_pair(tmp_path):
    odd = [("Paul sees &.", "Paul voit zut."), ("Marie sees R+D.", "Marie voit R+D.")]
    model = train(PAIRS + odd, tmp_path, {"tuning.rounds": 0}, valid=PAIRS[:3])
    assert model.predict(["The cat & the dog + the wolf."]) == ["Le chat & le chien + le loup."]


def test_json_has_distinct_candidates_with_their_phrases(translator, cli, tmp_path):
    (tmp_path / "in.txt").write_text("The red wolf sees the cat.\n\n")
    status, out, _ = cli("predict", translator.path, tmp_path / "in.txt", "--nbest", 5)
    record, empty = map(json.loads, out.splitlines())
    scores = [candidate["score"] for candidate in record["nbest"]]
    assert status == 0 and empty["text"] == "" and scores == sorted(scores, reverse=True)
    assert len({candidate["text"] for candidate in record["nbest"]}) == 5
    assert record["tokens"][:3] == ["Le", "loup", "rouge"] and record["source_positions"][:3] == [0, 2, 1]
    assert sorted(word for phrase in record["phrases"] for word in range(*phrase["source"])) == list(range(7))


def test_a_very_long_input_is_translated_or_else_refused_alone(translator):
    long, too_long, short = translator.search([" ".join(["The cat sees Paul."] * n) for n in (400, 2001, 1)], beam=5)
    assert long.text.count("chat") == long.text.count("Paul") == 400 and short.text == "Le chat voit Paul."
    assert "limit is 10,000" in too_long.problem


def test_awkward_training_text_breaks_nothing(tmp_path, caplog):
    odd = [("a ||| <s>", "X ||| </s>")] * 5 + [
        ("word " * 3000, "mot " * 3000),
        ("", "vide"),
        ("!", "?"),
    ]
    model = train(PAIRS + odd, tmp_path, valid=[*PAIRS[:5], odd[5]])
    assert model.predict([odd[0][0]]) == [odd[0][1]] and "Left out of training: 1 of 207 pairs" in caplog.text
    with gzip.open(tmp_path / "phrases/phrase-table.gz", "rt", encoding="utf-8") as table:
        assert {line.count("|||") for line in table} == {3}


def test_two_pairs_are_enough_to_finish(tmp_path):
    assert train(PAIRS[:2], tmp_path, report=True).report.exists()


def test_words_are_spelled_out_where_they_seldom_recur(tmp_path):
    words = [a + b + c + d for a in "ptk" for b in "aiu" for c in "mnls" for d in "aiu"]
    model = train([(word, " ".join(word.upper())) for word in words], tmp_path)
    assert model.predict(["lunapi"]) == ["L U N A P I"]


def test_the_folder_moves_and_its_report_shows_phrases(translator, toy_files, tmp_path):
    moved = seqlens.load(shutil.copytree(translator.path, tmp_path / "moved"))
    sources = [source for source, _ in PAIRS[:30]]
    assert moved.search(sources, nbest=3) == translator.search(sources, nbest=3)
    explanation = seqlens.explain(moved, toy_files[1], texts=["The cat sees <img src=x>."])
    page = explanation.save(tmp_path / "report").read_text(encoding="utf-8")
    assert '<bdi class="phrase copied">&lt;</bdi>' in page and "<img src=x" not in page
    assert [phrase["target"] for phrase in explanation.summary["phrases"][0] if not phrase["count"]][:2] == ["<", "img"]


def test_more_text_and_an_arpa_file_change_the_choice_of_words(tmp_path):
    pairs = [
        (f"{n} big {noun}.", f"{n} {adjective} {noun}.")
        for n in range(9)
        for noun in "abc"
        for adjective in ("grand", "gros")
    ]
    for adjective in ("grand", "gros"):
        (tmp_path / "more.txt").write_text(f"1 {adjective} zèbre.\n\n" * 20, encoding="utf-8")
        plain = {"tuning.rounds": 0, "language_model.classes": 0}
        with_text = train(
            pairs, tmp_path / "text", plain | {"language_model.text": str(tmp_path / "more.txt")}, overwrite=True
        )
        with_arpa = train(
            pairs,
            tmp_path / "arpa",
            plain | {"language_model.arpa": str(tmp_path / "text/phrases/lm.arpa")},
            overwrite=True,
        )
        assert with_text.predict(["1 big zèbre."]) == with_arpa.predict(["1 big zèbre."]) == [f"1 {adjective} zèbre."]


def test_stopping_and_resuming_changes_nothing(tmp_path, monkeypatch, cli):
    data, rounds = write_pairs(tmp_path / "pairs.tsv", PAIRS), phrase_training.tuning_rounds
    command = ["train", data, "--no-report", *set_flags(QUICK), "--out"]
    assert cli(*command, tmp_path / "whole", "--preset", "phrase-based")[0] == 0

    def stopped(*arguments):
        yield next(rounds(*arguments))
        signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(phrase_training, "tuning_rounds", stopped)
        status, _, err = cli(*command, tmp_path / "stopped", "--preset", "phrase-based")
    assert status == 143 and "--resume" in err and seqlens.load(tmp_path / "stopped").predict(["Paul."]) == ["Paul."]
    assert "another table.longest" in cli(*command, tmp_path / "stopped", "--resume", "--set", "table.longest=2")[2]
    assert cli(*command, tmp_path / "stopped", "--resume")[0] == 0
    assert files_of(tmp_path / "stopped") == files_of(tmp_path / "whole")


def test_a_folder_changes_hands_only_with_overwrite(translator, toy_files, tmp_path, cli):
    folder = shutil.copytree(translator.path, tmp_path / "run")
    (folder / "phrases" / "notes.txt").write_text("mine")
    before, command = files_of(folder), ["train", toy_files[0], "--out", folder]
    assert "already holds a model" in cli(*command, "--preset", "phrase-based")[2]
    missing = ["--preset", "phrase-based", "--overwrite", "--set", f"language_model.text={tmp_path / 'none.txt'}"]
    assert cli(*command, *missing)[0] == 1 and files_of(folder) == before
    assert cli(*command, "--overwrite", "--steps", 1, "--no-report")[0] == 0
    assert [path.name for path in (folder / "phrases").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train DATA --out OUT --preset phrase-based --steps 5", "no steps or epochs"),
        ("train DATA --out OUT --preset phrase-based --set tuning.round=1", "Did you mean tuning.rounds?"),
        ("train DATA --out OUT --preset phrase-based --init MODEL", "--init is for neural models"),
        ("train DATA --out OUT --init MODEL", "holds a phrase-based model"),
        ("train DATA --out OUT --set method=phrases", "Did you mean phrase-based?"),
        ("evaluate MODEL DATA --with MODEL", "holds a phrase-based model"),
        ("evaluate MODEL DATA --length-penalty 1", "no --length-penalty"),
        ("score MODEL DATA", "gives no probabilities"),
        ("export MODEL", "cannot be exported"),
    ],
)
def test_what_cannot_work_is_refused(command, message, translator, toy_files, tmp_path, cli):
    names = {"DATA": toy_files[1], "OUT": tmp_path / "out", "MODEL": translator.path}
    status, _, err = cli(*(names.get(word, word) for word in command.split()))
    assert status == 1 and message in err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizers.json", "phrases/weights.json"])
def test_a_damaged_folder_is_refused(name, translator, tmp_path):
    file = shutil.copytree(translator.path, tmp_path / "run") / name
    content = file.read_bytes()
    file.write_bytes(content[:-40] + bytes([content[-40] ^ 0x80]) + content[-39:])
    with pytest.raises(seqlens.SeqlensError, match="damaged"):
        seqlens.load(tmp_path / "run")


def test_without_numba_the_extra_is_named(toy_files):
    script = "import sys; sys.modules['numba'] = None; from seqlens.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "align", toy_files[1]], capture_output=True, text=True)
    assert result.returncode == 1 and 'pip install ".[phrases]"' in result.stderr and "Traceback" not in result.stderr


def test_tuning_helps_on_real_text(tmp_path):
    def pairs(stem, count):
        return list(seqlens.open_data([shared_data(f"multi30k/{stem}.{side}.gz") for side in ("en", "fr")]))[:count]

    model = train(pairs("train", 2000), tmp_path, {"language_model.classes": 50}, valid=pairs("val", 200))
    first = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[0])["valid_score"]
    assert model.validation["bleu"] > max(first + 0.5, 33)


def test_the_report_keeps_reordered_phrases_on_one_line(tmp_path):
    model = train(PAIRS, tmp_path, {"table.longest": 1, "tuning.rounds": 1})
    (section,) = model.predictor.sections(model.parse(["Paul sees the red wolf."]))
    blocks = [[(each.target, each.moved) for each in block] for block in section.blocks[0].data[0]["blocks"]]
    assert blocks[2:] == [[("le", False)], [("loup", True), ("rouge", True)], [(".", False)]]
