"""Notes as Anki exports them, under its lines of settings."""

import pytest

from seqlens.core.examples import Example
from seqlens.data.readers import ReadOptions, open_data

FULL = (
    "#separator:tab\n#html:false\n#guid column:1\n#notetype column:2\n#deck column:3\n#tags column:6\n"
    'f$K]9a\tBasic\tFrench\tcat\tchat\tpets\n"b#T7|p"\tReversed\tVerbs\tdog\tchien\t\n'
)


@pytest.mark.parametrize("text", [FULL, "#separator:Semicolon\n#columns:Front;Back\ncat;chat\ndog;chien\n"])
@pytest.mark.parametrize("keep_empty", [False, True])
def test_only_the_fields_of_the_notes_are_read(text, keep_empty, write):
    dataset = open_data(write(text), ReadOptions(keep_empty=keep_empty))
    assert list(dataset) == [Example("cat", "chat"), Example("dog", "chien")]
    assert dataset.notes() == []


def test_a_column_that_anki_adds_may_be_chosen(write):
    dataset = open_data(write(FULL), ReadOptions(source=4, target=3))
    assert list(dataset) == [Example("cat", "French"), Example("dog", "Verbs")]
