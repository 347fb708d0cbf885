"""Chat JSON with one exchange in each record."""

import json

import pytest

from seqlens.core.errors import SeqlensError
from seqlens.data.readers import ReadOptions, open_data

PAIRS = [("good morning", "bonjour"), ("the café", "le café"), ("thank you", "merci")]


def said(role, content):
    return {"role": role, "content": content}


def exchange(source, target):
    return [said("user", source), said("assistant", target)]


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def pairs(path, **options):
    return [(example.source, example.target) for example in open_data(path, ReadOptions(**options))]


SHAPES = {
    "OpenAI": lambda s, t: {"messages": exchange(s, t)},
    "system prompt": lambda s, t: {"messages": [said("system", "Translate."), *exchange(s, t)]},
    "parts": lambda s, t: {"messages": exchange([{"type": "text", "text": s}], t)},
    "ShareGPT": lambda s, t: {"id": s, "conversations": [{"from": "human", "value": s}, {"from": "gpt", "value": t}]},
    "Gemini": lambda s, t: {"contents": [{"role": "user", "parts": [{"text": s}]}, {"role": "model", "parts": [t]}]},
    "untidy roles": lambda s, t: {"messages": [said(" User ", s), said("ASSISTANT", t)]},
    "bare list": exchange,
    "prompt and completion": lambda s, t: {"prompt": [said("user", s)], "completion": [said("assistant", t)]},
    "with its origin": lambda s, t: {"source": "web", "messages": exchange(s, t)},
    "preferences": lambda s, t: {"rejected": exchange(s, "non"), "chosen": exchange(s, t)},
    "own key": lambda s, t: {"id": s, "thread": exchange(s, t)},
}


@pytest.mark.parametrize("save", [json_lines, json.dumps, lambda records: json.dumps(records, indent=1)])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_user_is_the_source_and_the_assistant_the_target(shape, save, write):
    assert pairs(write(save([SHAPES[shape](*pair) for pair in PAIRS]), "chat")) == PAIRS


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("shape", ["OpenAI", "bare list", "ShareGPT"])
def test_a_file_of_one_conversation(shape, indent, write):
    assert pairs(write(json.dumps(SHAPES[shape]("cat", "chat"), indent=indent), "chat.json")) == [("cat", "chat")]


def test_a_system_prompt_is_a_column_that_can_be_a_second_source(write):
    tasks = {"To French.": "chat", "To German.": "Katze"}
    path = write(json_lines({"messages": [said("system", task), *exchange("cat", tasks[task])]} for task in tasks))
    assert '"system"' in " ".join(open_data(path).notes())
    dataset = open_data(path, ReadOptions(source=["source", "system"]))
    assert [(example.second_source, example.target) for example in dataset] == list(tasks.items())


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        (exchange("a", "b") + exchange("c", "d"), "give each exchange a record"),
        ([said("Ann", "a"), said("Bo", "b")], "a speaker other than system, user and assistant"),
        (exchange("a", "b")[::-1], "not one user's message and one answer"),
        ([said("user", "a"), {"role": "assistant", "tool_calls": [{"id": "1"}]}], "a tool call"),
        (exchange([{"type": "image_url", "image_url": {"url": "cat.png"}}], "b"), "not text"),
    ],
)
def test_other_conversations_are_skipped_with_the_reason(messages, reason, write):
    dataset = open_data(write(json_lines([{"messages": exchange(*PAIRS[0])}, {"messages": messages}])))
    assert len(list(dataset)) == 1
    assert dataset.skipped[0].line == 2
    assert reason in dataset.skipped[0].reason
    with pytest.raises(SeqlensError, match=reason):
        pairs(write(json_lines([{"messages": messages}] * 3)))


def test_a_record_with_its_own_source_and_target_keeps_them(write):
    records = [{"source": s, "target": t, "messages": exchange("x", "y")} for s, t in PAIRS]
    assert pairs(write(json_lines(records))) == PAIRS


def test_rows_with_a_column_named_role_are_an_ordinary_table(write):
    records = [{"role": "user", "text": s, "translation": t} for s, t in PAIRS]
    for text in (json_lines(records), json.dumps(records)):
        assert pairs(write(text), source="text", target="translation") == PAIRS
