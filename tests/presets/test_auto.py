import random

import pytest
from helpers import described, reversal_pairs, shared_data

import seqlens
from seqlens.core.examples import Example
from seqlens.data.readers import ReadOptions, open_data
from seqlens.data.splits import DataStatistics
from seqlens.data.task_spec import TaskSpec
from seqlens.presets.auto import Machine, Request, choose_soft
from seqlens.presets.auto_edits import choose_edits, suits_edits
from seqlens.training.config import TrainingConfig
from seqlens.workflows.config import resolve

LAPTOP = Machine(gpu=False, flops=1e11)
WORDS = [word for word, _ in reversal_pairs(5000)]
HAN = [chr(0x4E00 + offset) for offset in range(600)]
THAI = [chr(0x0E01 + offset) for offset in range(46)]


def request(pairs, size=None, machine=LAPTOP, **budget):
    examples = [pair if isinstance(pair, Example) else Example(*pair) for pair in pairs]
    profile = DataStatistics.of(examples, size or len(examples))
    return Request(profile, TrainingConfig(**budget), machine, TaskSpec())


def chosen(*arguments, **options):
    return resolve(choose_soft(request(*arguments, **options)))


def sentences(count):
    chance = random.Random(0)
    return [" ".join(chance.choices(WORDS, k=8)) for _ in range(count)]


def test_tokens_follow_from_each_sides_text():
    chance = random.Random(0)
    syllables = ["".join(chr(0xAC00 + chance.randrange(11_172)) for _ in range(3)) for _ in range(500)]
    tokens = chosen([(text, " ".join(word)) for text, word in zip(syllables, WORDS, strict=False)]).tokens
    assert (tokens.source.kind, tokens.source.decompose, tokens.target.kind) == ("characters", True, "symbols")
    tokens = chosen([(text, chance.choice(["yes", "no"])) for text in sentences(2000)]).tokens
    assert (tokens.source.kind, tokens.target.kind) == ("bpe", "symbols")


def test_sentences_are_validated_by_bleu_and_words_by_accuracy():
    assert chosen([(text, text) for text in sentences(2000)]).training.metric == "bleu"
    few = chosen([(text, text) for text in sentences(100)])
    assert (few.tokens.target.kind, few.training.metric) == ("characters", "bleu")
    assert chosen(reversal_pairs(500)).training.metric == "accuracy"


def unspaced_sentences(count, letters, words=8):
    chance = random.Random(0)
    vocabulary = ["".join(chance.choices(letters, k=2 if len(letters) > 100 else 5)) for _ in range(400)]
    return ["".join(chance.choices(vocabulary, k=words)) for _ in range(count)]


@pytest.mark.parametrize("letters", [HAN, THAI], ids=["Chinese", "Thai"])
def test_sentences_without_spaces_count_as_sentences(letters):
    many = chosen(zip(sentences(2000), unspaced_sentences(2000, letters), strict=True))
    few = chosen(zip(sentences(100), unspaced_sentences(100, letters), strict=True))
    spaced = chosen(zip(sentences(2000), reversed(sentences(2000)), strict=True))
    assert (many.tokens.target.kind, few.tokens.target.kind) == ("bpe", "characters")
    assert many.training.metric == few.training.metric == "bleu"
    assert many.model.encoder.layers == few.model.encoder.layers == spaced.model.encoder.layers

    words = chosen(zip(WORDS, unspaced_sentences(5000, letters, words=1), strict=True))
    assert (words.tokens.target.kind, words.training.metric) == ("characters", "accuracy")


def test_respelling_sentences_without_spaces_goes_by_characters_and_copies():
    config = chosen([(text, text.replace(HAN[0], HAN[1])) for text in unspaced_sentences(2000, HAN)])
    assert config.tokens.source.kind == config.tokens.target.kind == "characters"
    assert config.model.output.kind == "pointer-generator"


def test_only_few_pairs_that_copy_get_variants():
    plurals = [(word, word + "s") for word in WORDS[:500]]
    assert chosen(plurals).training.copy_variants > 0
    assert (
        chosen(plurals, size=100_000).training.copy_variants == chosen(reversal_pairs(500)).training.copy_variants == 0
    )


def test_targets_that_copy_get_a_pointer_unless_the_user_rules_it_out(tmp_path):
    def output(pairs, **settings):
        model = seqlens.train(pairs, out=tmp_path, steps=1, settings=settings, overwrite=True, report=False)
        return described(model).config.model.output.kind

    plurals = [(word, word + "s") for word in WORDS[:30]]
    assert output(plurals) == "edits"
    assert output(plurals, **{"model.encoder.hidden": 16}) == "pointer-generator"
    assert output(plurals, **{"model.decoder": "plain", "model.tie_embeddings": "none"}) == "softmax"
    assert output(reversal_pairs(30)) == "softmax"


def spoken(word):
    return " ".join(word.upper())


@pytest.mark.parametrize(
    ("change", "suits"),
    [
        (spoken, True),
        (lambda word: f"un{word}ed", True),
        (lambda word: spoken(word[::-1]), False),
        (lambda word: word + word, False),
        (lambda word: spoken(word[len(word) // 2 :] + word[: len(word) // 2]), False),
        (lambda word: "yes" if "a" in word else "no", False),
    ],
)
def test_few_pairs_get_edits_if_their_targets_keep_the_order(change, suits):
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnopqrst", k=chance.randint(4, 9))) for _ in range(200)]
    pairs = [(word, change(word)) for word in words]
    assert suits_edits(request(pairs)) == suits
    assert not suits_edits(request(pairs, size=100_000))
    assert not suits_edits(request([*pairs, ("a" * 500, "a" * 500)]))


def test_minutes_buy_networks_for_each_core_and_running_text_is_remembered():
    def training(pairs, **budget):
        return resolve(choose_edits(request(pairs, machine=Machine(False, 1e11, cores=2), **budget))).training

    pairs = [(word, word + "s") for word in WORDS[:100]]
    assert [training(pairs, minutes=minutes).ensemble for minutes in (0.2, 60)] == [2, 8]
    assert training(pairs, steps=500).ensemble == 1
    assert training(pairs).steps is not None
    assert training(pairs + pairs[:30]).remember and not training(pairs).remember


def test_minutes_stop_buying_steps_where_few_pairs_would_be_learned_by_heart():
    def limit(count, **budget):
        pairs = [(word, word + "s") for word in WORDS[:100]]
        return resolve(choose_edits(request(pairs, size=count, **budget))).training.max_epochs

    assert 100 < limit(100, minutes=1) == limit(100, minutes=60) < limit(1000, minutes=60) < 400
    assert limit(100, steps=5000) is None


def test_only_minutes_get_transducers_for_some_thousands_of_pronunciations():
    pairs = [(word, " ".join(word.upper())) for word in WORDS[:200]]
    assert suits_edits(request(pairs, size=8000, minutes=3))
    assert not suits_edits(request(pairs, size=8000, steps=600))
    assert not suits_edits(request(pairs, size=20_000, minutes=3))


def test_a_preset_is_scaled_unless_a_width_is_set(tmp_path):
    def model(**settings):
        options = {"preset": "sutskever", "steps": 1, "overwrite": True, "report": False}
        return described(seqlens.train(reversal_pairs(30), out=tmp_path, settings=settings, **options)).config.model

    scaled = model(**{"model.encoder.cell": "gru", "model.decoder.cell": "gru"})
    assert (scaled.width, scaled.encoder.hidden, scaled.decoder.hidden) == (32, 64, 64)
    fixed = model(**{"model.width": 16})
    assert (fixed.width, fixed.encoder.hidden, fixed.decoder.hidden) == (16, 256, 256)


def test_few_translated_sentences_get_a_tip_and_answers_do_not(tmp_path, caplog):
    def has_tip(pairs):
        caplog.clear()
        with caplog.at_level("INFO", "seqlens"):
            seqlens.train(pairs, valid=pairs[:1], out=tmp_path, steps=1, overwrite=True, report=False)
        return "phrase-based" in caplog.text

    chance = random.Random(0)
    texts = [" ".join(chance.choices(WORDS, k=chance.randint(3, 9))) for _ in range(60)]
    assert has_tip([(text, text.upper()) for text in texts])
    assert not has_tip(list(zip(texts, reversed(texts), strict=True)))


def test_time_buys_size_and_scarce_data_gets_dropout():
    pairs = reversal_pairs(500)
    short, long = (chosen(pairs, 1_000_000, minutes=minutes).model for minutes in (1, 60))
    scarce = chosen(pairs, minutes=60).model
    assert max(short.encoder.hidden, scarce.encoder.hidden) < long.encoder.hidden
    assert short.dropout == 0 < 0.3 <= scarce.dropout


def test_calculations_get_little_dropout_and_mixed_batches():
    differences = chosen([(f"{n * 37} - {n}", str(n * 36)) for n in range(500)], minutes=5)
    assert (differences.model.dropout, differences.training.batching) == (0.1, "random")
    counts = chosen([(word, str(n * 36)) for n, word in enumerate(WORDS[:500])], minutes=5)
    assert (counts.model.dropout, counts.training.batching) == (0.35, "like-lengths")


def test_passes_are_counted_in_the_batches_that_the_run_will_have(pairs_file, tmp_path):
    def dropout(**settings):
        model = seqlens.train(pairs_file, out=tmp_path, steps=8, settings=settings, overwrite=True, report=False)
        return described(model).config.model.dropout

    assert dropout() == 0 < dropout(**{"training.batch_tokens": 2000})


def test_a_budget_in_steps_gives_the_same_choices_on_any_processor():
    pairs = reversal_pairs(500)
    assert chosen(pairs, steps=900) == chosen(pairs, machine=Machine(gpu=False, flops=1e13), steps=900)


@pytest.mark.parametrize(
    ("files", "features", "source", "target"),
    [
        (["g2p2021/kor.train.tsv.gz"], None, "decomposed characters", "symbols"),
        (["g2p2021/fre.train.tsv.gz"], None, "characters", "symbols"),
        (["sigmorphon2017/finnish.train-high.tsv.gz"], 3, "characters", "characters"),
        (["scan/simple.train.txt.gz"], None, "symbols", "symbols"),
        (["multi30k/train.en.gz", "multi30k/train.de.gz"], None, "BPE subwords", "BPE subwords"),
    ],
)
def test_real_data_gets_the_tokens_that_its_field_uses(files, features, source, target):
    tokens = chosen(open_data([shared_data(file) for file in files], ReadOptions(features=features))).tokens
    assert (tokens.source.describe(), tokens.target.describe()) == (source, target)
