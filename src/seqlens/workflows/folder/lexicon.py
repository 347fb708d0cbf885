"""The remembered pairs and the word list of a model folder. Both are written before the first weights."""

import json
from collections.abc import Collection, Mapping

from seqlens.core.examples import Example, InputKey
from seqlens.core.files import json_line, write_text
from seqlens.core.stored import reading
from seqlens.inference.lexicon import Lexicon
from seqlens.inference.wordlist import USUAL_WEIGHT, Wordlist
from seqlens.workflows.config import Config
from seqlens.workflows.folder.layout import ModelFolder


def save_answers(folder: ModelFolder, answers: Mapping[InputKey, str]) -> None:
    lines = []
    for (source, second_source, features), target in answers.items():
        example = Example(source, target, features, second_source=second_source)
        lines.append(json_line(example.as_json()) + "\n")
    write_text(folder.remembered_file, "".join(lines))


def save_wordlist(folder: ModelFolder, entries: Collection[str]) -> None:
    write_text(folder.wordlist_file, json.dumps(sorted(entries), ensure_ascii=False, indent=0) + "\n")


def read_wordlist(folder: ModelFolder) -> frozenset[str] | None:
    if not folder.wordlist_file.exists():
        return None
    with reading(folder.wordlist_file):
        return frozenset(json.loads(folder.wordlist_file.read_bytes()))


def read_lexicon(folder: ModelFolder, config: Config) -> Lexicon:
    """Read what a model knows by heart. Reading its weights has checked that these files are as they were saved."""
    answers = {example.input: example.target or "" for example in folder.read_examples(folder.remembered_file)}
    entries = read_wordlist(folder)
    if entries is None:
        return Lexicon(answers)
    weight = config.search.wordlist_weight
    if weight is None:
        weight = USUAL_WEIGHT
    return Lexicon(answers, Wordlist(entries, config.tokens.target.units, weight))
