import json
import math
import random

import pytest
import torch
from helpers import set_flags
from networks import tiny_network
from systems import SYSTEMS, labelled, premises, stories, train_system
from torch.testing import assert_close

import seqlens
from seqlens.core.batch import Batch, pad
from seqlens.core.constants import END, START
from seqlens.workflows.folder.layout import ModelFolder


def test_a_classifier_gives_probabilities_of_whole_labels_and_reports_a_new_one(system, cli, tmp_path):
    model, valid = system("classifier")
    assert model.evaluate(valid)["accuracy"] >= 95
    (found,) = model.search(["an Owl"], nbest=5)
    assert [each.text for each in found.candidates] == ["has wings", "has paws"]
    assert sum(math.exp(each.log_prob) for each in found.candidates) == pytest.approx(1)
    (table := tmp_path / "t.tsv").write_text("owl\thas wings\ncat\thas fins\n")
    status, output, warnings = cli("evaluate", model.path, table, "--json")
    assert (status, json.loads(output)["accuracy"]) == (0, 50) and 'label "has fins" (line 2)' in warnings


def test_columns_named_label_and_text_are_found_in_any_order(cli, tmp_path):
    rows = labelled(tmp_path, 50, random.Random(0))
    (table := tmp_path / "t.csv").write_text("label,text\n" + "".join(f"{label},{text}\n" for text, label in rows))
    model = seqlens.train(table, out=tmp_path / "m", preset="classifier", steps=1, report=False)
    assert sorted(model.predictor.tokenizers.target.vocabulary) == ["has paws", "has wings"]


def test_two_sources_on_the_command_line(cli, tmp_path):
    rows = premises(tmp_path, 400, random.Random(0))
    (table := tmp_path / "t.csv").write_text("gold,b,a\n" + "".join(f"{gold},{b},{a}\n" for (a, b), gold in rows))
    _, settings, steps = SYSTEMS["entailment"]
    columns = "--source", "a", "--source", "b", "--target", "gold"
    assert (
        cli(
            "train",
            table,
            "--preset",
            "entailment",
            "--out",
            tmp_path / "m",
            "--steps",
            steps,
            *columns,
            *set_flags(settings),
        )[0]
        == 0
    )
    assert json.loads(cli("evaluate", tmp_path / "m", table, "--json")[1])["accuracy"] >= 95
    (lines := tmp_path / "in.txt").write_text("cat milk fox\thas milk\ncat milk fox\ncat milk fox\thas owl\n")
    _, output, warnings = cli("predict", tmp_path / "m", lines)
    assert output == "yes\n\nno\n" and "line 2: no second source" in warnings
    assert "Where it looks back" in (tmp_path / "m/report/report.html").read_text()
    dumped = json.loads(cli("inspect", table, "--dump", *columns)[1].splitlines()[0])
    assert dumped == {"source": rows[0][0][0], "second_source": rows[0][0][1], "target": rows[0][1]}


def test_word_by_word_attention_follows_its_equations():
    network = tiny_network("entailment", {"encoder.matches": False})
    encoder, first, second = network.encoder, [4, 5, 6], [START, 6, 4, END]
    memory = network.encode(Batch.of(pad([[4, START, 5, 5, 5, 5, 5, 5, END], first + second])))
    premise, hypothesis = (network.source_inputs(torch.tensor([each])) for each in (first, second))
    outputs, state = encoder.first(premise, encoder.first.start(torch.zeros(1, encoder.width)))
    score, found = encoder.attention.score, torch.zeros(encoder.width)
    for step, hidden in enumerate(encoder.second(hypothesis, state)[0][0]):
        to_query, kept = encoder.recall(found).chunk(2)
        mixed = score.key_map(outputs[:, None]) + score.query_map((hidden + to_query)[None, None, None])
        weights = (mixed[0, 0].tanh() @ score.vector[0]).softmax(dim=0)
        found = weights @ outputs[0] + kept.tanh()
        assert_close(memory.encoder_attention[1, step], weights)
    assert_close(memory.summary[1], encoder.combine(torch.cat([found, hidden])).tanh())


def test_memory_hops_follow_their_equations():
    network = tiny_network("memory-network")
    encoder, story, question = network.encoder, [[4, 5, 6], [6], [5, 4]], [6, 5]
    flat = [*story[0], END, *story[1], END, *story[2], START, *question, END]
    memory, width = network.encode(Batch.of(pad([flat, [4, END] * 9 + [4, START, 4, END]]))), encoder.width

    def sentence(words, table, age=None):
        columns, size = slice(table * width, (table + 1) * width), len(words)
        total = torch.zeros(width) if age is None else encoder.times.weight[age, columns] * (4 * width) ** 0.5
        for j, word in enumerate(words, 1):
            weights = torch.tensor([(1 - j / size) - (k / width) * (1 - 2 * j / size) for k in range(1, width + 1)])
            total = total + weights * network.source_inputs(torch.tensor([[word]]))[0, 0, columns]
        return 0.1 * total

    found = sentence(question, 0)
    for hop in range(3):
        keys, values = (
            torch.stack([sentence(words, table, age) for age, words in enumerate([[], *story[::-1]])])
            for table in (hop, hop + 1)
        )
        weights = (keys @ found).softmax(dim=0)
        found = found + weights @ values
        assert_close(memory.encoder_attention[0, hop, :4], weights)
    assert_close(memory.summary[0], found)


def test_linear_start_and_empty_memories_act_only_in_training():
    batch = Batch.of(pad([[4, END] * 20 + [4, START, 4, END]]), pad([[4, END]]))
    network, encoder_attention = tiny_network("memory-network", {"encoder.empty_memories": 1}).train(), []
    network.encoder.register_forward_hook(
        lambda module, inputs, memory: encoder_attention.append(memory.encoder_attention[0, 0])
    )
    network(batch, progress=0.01), network(batch, progress=0.5), network.eval()(batch)
    assert [len(each) for each in encoder_attention] == [43, 43, 22]
    assert [each.sum().item() == pytest.approx(1) for each in encoder_attention] == [False, True, True]


def test_babi_files_are_read_with_their_supporting_facts(tmp_path):
    lines = [
        "1 Ann left.",
        "2 Where is Ann? \tout\t1",
        "3 Dr. Bob came.",
        "4 Who came?\tBob\t3 1",
        "1 Cai sat.",
        "2 Who?\tCai\t7",
    ]
    (path := tmp_path / "qa.txt").write_text("\n".join(lines))
    data = seqlens.open_data(path)
    assert [(each.source, each.second_source, each.target, each.supports, each.line) for each in data] == [
        ("Ann left.", "Where is Ann?", "out", "1", 2),
        ("Ann left.\nDr. Bob came.", "Who came?", "Bob", "2 1", 4),
    ]
    assert "line 6: skipped 1 example: a supporting fact" in data.notes()[0]


@pytest.mark.parametrize("lookup", ["soft", "supervised"])
def test_a_memory_network_answers_and_its_hops_find_the_facts(tmp_path, lookup):
    model, valid = train_system("memory-network", tmp_path, {"model.encoder.lookup": lookup}, report=True)
    assert model.evaluate(valid)["accuracy"] >= 90
    assert model.predict(["Ann went to the shed. Bob went to the hall.\tWhere is Ann?"]) == ["shed"]
    assert json.loads(model.report.with_name("summary.json").read_text())["supports_found"] > 0.85


def test_supervised_lookups_need_supports_and_two_sources(tmp_path):
    arguments = {"out": tmp_path / "m", "preset": "memory-network", "settings": {"model.encoder.lookup": "supervised"}}
    with pytest.raises(seqlens.SeqlensError, match="column named supports"):
        seqlens.train([((f"{n} left.", "Who?"), "x") for n in range(20)], **arguments)
    with pytest.raises(seqlens.SeqlensError, match="Two sources are needed"):
        seqlens.train([(f"{n} left.", "x") for n in range(20)], **arguments)


def test_restarts_keep_the_best_on_the_training_data(tmp_path):
    train = stories(tmp_path, 400, random.Random(400))
    alone = {seed: train_system("memory-network", tmp_path / str(seed), steps=15, seed=seed)[0] for seed in (1, 2, 3)}
    best = max(alone, key=lambda seed: alone[seed].evaluate(train)["accuracy"])
    model, _ = train_system("memory-network", tmp_path, {"training.restarts": 3}, steps=15)
    folder = ModelFolder(model.path)
    assert folder.weights_file.read_bytes() == ModelFolder(alone[best].path).weights_file.read_bytes()
    assert folder.read_spec().config.training.seed == best and not folder.restarts_folder.exists()
    train_system("memory-network", tmp_path, {"training.restarts": 3}, steps=20, resume=True)
    assert folder.read_history()[-1]["step"] == 20


@pytest.mark.parametrize("preset", ["classifier", "entailment"])
def test_explain_works_on_labels(system, preset):
    model, valid = system(preset)
    summary = seqlens.explain(model, valid).summary
    assert sum(each["examples"] for each in summary["labels"].values()) == summary["scores"]["examples"]


@pytest.mark.parametrize("preset", ["entailment", "image-captioner"])
def test_models_of_other_tasks_can_be_compared_and_joined(system, preset):
    model, valid = system(preset)
    assert "accuracy" in str(seqlens.compare([model, model.path], valid)).lower()
    assert seqlens.load(model.path, model.path).evaluate(valid)["accuracy"] == model.evaluate(valid)["accuracy"]


def test_a_classifier_finds_text_and_label_by_name_and_is_honest_about_its_scores(tmp_path, caplog):
    rows = [(f"{word} film {n}", word.upper()) for n in range(40) for word in ("good", "bad")]
    model = seqlens.train(rows, out=tmp_path / "model", preset="classifier", steps=10, report=False)
    (table := tmp_path / "named.csv").write_text("label,text\n" + "".join(f"{b},{a}\n" for a, b in rows))
    scores = seqlens.load(model.path).evaluate(table)
    assert scores == model.evaluate(rows)
    assert scores["perplexity"] == pytest.approx(math.exp(-sum(model.score(rows)) / len(rows)))
    model.evaluate([("a film", "GOOD"), ("a film", "BAD")])
    assert "several labels count once" in caplog.text
