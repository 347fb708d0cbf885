import ast
import json
import random
import sysconfig
from itertools import islice
from pathlib import Path

import pytest
from helpers import reversal_pairs
from hypothesis import given, settings
from hypothesis import strategies as st

from seqlens.core.examples import Example
from seqlens.data.readers import ReadOptions, clean_text, open_data
from seqlens.data.splits import DataSplits
from seqlens.data.task_spec import TaskSpec
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.config import TokensConfig
from seqlens.presets.auto_tokens import choose_tokens

WORDS = [word for word, _ in reversal_pairs(3000)]


def auto_tokenizers(examples, task=None):
    """The tokenizers that `auto` makes for some examples, after saving and loading."""
    splits = DataSplits(examples, [Example("x", "y")], "data")
    config = TokensConfig.model_validate(choose_tokens(splits.statistics(), task or TaskSpec()))
    tokenizers = Tokenizers.fit(config, splits.sample, splits, joint=False)
    return Tokenizers.from_json(config, json.loads(json.dumps(tokenizers.as_json())))


def generated(count, make):
    chance = random.Random(0)
    return [Example(*make(chance)) for _ in range(count)]


def prose(chance, words=8):
    return " ".join(chance.choices(WORDS, k=words))


# Each shape gives the words of a text, how many a text has, and what usually stands between them.
SHAPES = {
    "labels": (["yes", "no", "not sure"], 1, " "),
    "phones": (["AH0", "B", "ɑ̃", "t͡ʃ", "K"], 5, " "),
    "words": (WORDS, 1, " "),
    "sentences": (WORDS, 40, " "),
    "numbers": ([str(number) for number in range(3000)], 2, " + "),
    "sentences with numbers": ([*WORDS, *map(str, range(300)), "٢٠٢٤"], 40, " "),
    "commands with numbers": (["turn left", "move forward"] * 200 + [str(number) for number in range(60)], 6, " "),
    "code": (["if x:", "return y", "for a in b:", "pass"], 4, "\n    "),
    "Chinese": ([chr(0x4E00 + offset) for offset in range(900)], 70, ""),
    "Korean": ([chr(0xAC00 + 7 * offset) for offset in range(900)], 3, ""),
}
ODDITIES = ["  ", "     ", "\t", "\n", "\r\n", "\n\n  ", " \n", "\xa0", "\u202f", "\u3000", "\u2028", "\x1f", "\ufffd"]
ODDITIES += ["▁", " ▁a", "@@ ", "<unk>", "⟨unk⟩", "</s>", "\ufdd0", "e\u0301", "\u0301", "😀", " 7 ", "0"]


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=12)
@given(
    oddities=st.lists(st.one_of(st.sampled_from(ODDITIES), st.text(max_size=3)), min_size=1, max_size=8),
    count=st.sampled_from([3, 300]),
    odd_share=st.sampled_from([0.003, 0.2, 1]),
    seed=st.integers(0, 1000),
)
def test_the_chosen_tokens_give_every_target_back(shape, oddities, count, odd_share, seed):
    words, length, gap = SHAPES[shape]
    chance = random.Random(seed)
    targets = []
    for row in range(count):
        text = gap.join(chance.choices(words, k=length))
        if row == 0 or chance.random() < odd_share:
            for oddity in chance.sample(oddities, min(3, len(oddities))):
                place = chance.choice([0, chance.randrange(len(text)), len(text)])
                text = text[:place] + oddity + text[place:]
        targets.append(clean_text(text))

    tokenizer = auto_tokenizers([Example(prose(chance, 2), text) for text in targets]).target
    assert [tokenizer.decode(tokenizer.encode(text)) for text in targets] == targets


def library_functions():
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        text = path.read_text(encoding="utf-8")
        lines = text.split("\n")
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef) and node.end_lineno > node.lineno:
                yield f"{path.stem} {node.name}", "\n".join(lines[node.lineno - 1 : node.end_lineno]) + "\n"


def test_functions_of_pythons_library_survive_reading_and_tokenising(write):
    functions = list(islice(library_functions(), 1000))
    path = write("".join(json.dumps({"source": name, "target": code}) + "\n" for name, code in functions), "a.jsonl")
    examples = list(open_data(path, ReadOptions()))
    tokenizer = auto_tokenizers(examples).target
    assert tokenizer.config.kind == "bpe"
    assert [tokenizer.decode(tokenizer.encode(example.target)) for example in examples] == [
        code for _, code in functions
    ]


def test_one_target_with_a_run_of_spaces_is_found_beyond_the_sample(monkeypatch):
    monkeypatch.setattr("seqlens.data.splits._SAMPLE_EXAMPLES", 50)
    examples = [Example(word, " ".join(word)) for word in WORDS]
    assert not auto_tokenizers(examples).target.config.keep_spaces
    assert auto_tokenizers([*examples, Example("ab", "a  b")]).target.config.keep_spaces


def sums(chance, limit):
    first, second = chance.randrange(limit), chance.randrange(limit)
    return f"{first} + {second}", str(first + second)


def prices(chance):
    price = chance.randrange(10_000)
    return f"{prose(chance)} ${price}", f"{price} € {prose(chance)}"


def orders(chance):
    number = chance.randrange(500)
    return f"please move the box forward by {number} steps", f"MOVE BOX FORWARD STEPS {number}"


def codes(chance):
    code = f"AB{chance.randrange(10_000, 100_000)}"
    return f"{prose(chance)} {code}", f"{code} {prose(chance)}"


@pytest.mark.parametrize(
    "make", [lambda chance: sums(chance, 50), lambda chance: sums(chance, 1000), prices, orders, codes]
)
def test_digits_are_single_tokens_where_numbers_vary(make):
    examples = generated(3000, make)
    tokenizers = auto_tokenizers(examples)
    for example in examples[:200]:
        tokens = tokenizers.source.labels(example.source) + tokenizers.target.labels(example.target)
        assert all(len(token) == 1 for token in tokens if any(map(str.isdigit, token)))


def test_digits_that_are_part_of_a_name_or_a_class_stay_whole():
    phones = [f"{vowel}{stress}" for vowel in ("AA", "AH", "IY", "UW") for stress in range(3)] + ["K", "55", "213"]
    pronunciations = generated(500, lambda chance: (chance.choice(WORDS), " ".join(chance.choices(phones, k=5))))
    assert auto_tokenizers(pronunciations).target.labels("K AH0 213") == ["K", "AH0", "213"]

    intents = generated(3000, lambda chance: (prose(chance), str(chance.randrange(77))))
    assert auto_tokenizers(intents).target.labels("76") == ["76"]


def test_a_text_that_was_prepared_for_language_modelling_keeps_its_words():
    words = [*WORDS[:1500], *map(str, range(100))]
    texts = generated(3000, lambda chance: [" ".join(chance.choices(words, k=10))] * 2)
    assert auto_tokenizers(texts, TaskSpec("none", "self")).target.labels("42 abc") == ["42", "abc"]
