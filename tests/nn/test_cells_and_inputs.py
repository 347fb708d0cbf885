import gzip

import pytest
import torch
from networks import SOURCES, batch_of, tiny_network
from torch.testing import assert_close

from seqlens.core.errors import SeqlensError
from seqlens.data.word_vectors import read_vectors
from seqlens.nn.cells import CELLS
from seqlens.nn.character_cnn import spell


@pytest.mark.parametrize("span", [None, 2])
def test_the_lstmn_follows_equations_4_to_9(span):
    torch.manual_seed(0)
    cell, inputs = CELLS.parse({"kind": "lstmn", "span": span}).build(5, 6), torch.randn(4, 5)
    recalled = torch.randn(6)
    found = cell(inputs[None], cell.start(recalled[None]))[0][0]
    hiddens, memories = [recalled], [torch.zeros(6)]
    for x in inputs:
        h, c = (torch.stack(tape[-(span or 9) :]) for tape in (hiddens, memories))
        weights = ((cell.key(h) + cell.query(torch.cat([x, recalled]))).tanh() @ cell.vector).softmax(dim=0)
        recalled = weights @ h
        i, f, g, o = cell.gates(torch.cat([x, recalled])).chunk(4)
        memories.append(f.sigmoid() * (weights @ c) + i.sigmoid() * g.tanh())
        hiddens.append(o.sigmoid() * memories[-1].tanh())
    assert_close(found, torch.stack(hiddens[1:]))


def test_a_new_relu_cell_keeps_its_state_for_ever():
    state = torch.rand(3, 6)
    assert_close(CELLS["relu"]().build(5, 6)(torch.zeros(3, 100, 5), state)[1], state)


def test_a_reversed_encoder_is_the_forward_one_on_the_mirrored_source():
    backward, forward = (tiny_network("sutskever", {"encoder.reverse": each}) for each in (True, False))
    ours = backward.start(batch_of(SOURCES))[0].memory
    theirs = forward.start(batch_of([source[::-1] for source in SOURCES]))[0].memory
    assert_close((ours.summary, ours.last), (theirs.summary, theirs.last))
    for row, source in enumerate(SOURCES):
        assert_close(ours.states[row, : len(source)], theirs.states[row, : len(source)].flip(0))


def test_a_long_token_is_spelled_by_its_two_ends():
    short, long = ("".join(map(chr, row)) for row in spell(["añ😀", "abcdefghi" + "-" * 50 + "rstuvwxyz"]).tolist())
    assert (short.rstrip("\0"), long) == ("\x02añ😀\x03", "\x02abcdefghirstuvwxyz\x03")


@pytest.mark.parametrize("text", ["a 1 2\n. . 5 6\nb 3 4\n", "3 2\r\na 1 2 \r\n\r\nc 0 0\r\nb\t3\t4.0"])
def test_vectors_are_read_from_glove_and_word2vec_files(text, tmp_path):
    (tmp_path / "vectors.txt.gz").write_bytes(gzip.compress(text.encode()))
    found = read_vectors(str(tmp_path / "vectors.txt.gz"), {"a", "b", ".", "z"}, 2)
    assert {word: vector.tolist() for word, vector in found.items()} == {"a": [1, 2], "b": [3, 4]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2 3\n", 'model.width": 3'),
        ("the cat sat down\n", "line 1 is no vector"),
        ("a 1 2\nb 3\n", "line 2 does not end in 2"),
        ("a 1 2\nb 3 nan\n", "line 2 does not end in 2 finite"),
    ],
)
def test_a_file_that_holds_no_such_vectors_is_refused(text, message, tmp_path):
    (tmp_path / "vectors.txt").write_text(text)
    with pytest.raises(SeqlensError, match=message):
        read_vectors(str(tmp_path / "vectors.txt"), {"a", "b"}, 2)
