"""Each family of text models against the way in which the library's documentation translates and trains with it."""

import warnings

import pytest
import torch
from pretrained.tiny import LANGUAGES, TEXT_FAMILIES, copy_with, sentences, transformers
from torch.testing import assert_close

import seqlens
from seqlens.analysis.subwords import merge_subwords
from seqlens.core.examples import Example
from seqlens.core.predictor import SearchOptions
from seqlens.data.tokens.hf_tokens import labels_of

pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")

SOURCES = sentences(4, 1)
NEW_TOKENS = 8


def load(folder, family):
    source, target = LANGUAGES.get(family, (None, None))
    return seqlens.load(folder, source_language=source, target_language=target)


class Recipe:
    """A model and its tokenizer, used without seqlens."""

    def __init__(self, folder, family):
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, attn_implementation="eager")
        self.model.eval().requires_grad_(False)
        self.prefix = ">>fra<< " if family == "marian-multi" else ""
        languages = {}
        if family in LANGUAGES and not self.prefix:
            languages = dict(zip(("src_lang", "tgt_lang"), LANGUAGES[family], strict=True))
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **languages)

        self.start = {}
        if family == "mbart":
            self.start["decoder_start_token_id"] = self.tokenizer.lang_code_to_id["fr_XX"]
        elif family == "mbart-50":
            self.start["forced_bos_token_id"] = self.tokenizer.lang_code_to_id["fr_XX"]
        elif family == "m2m_100":
            self.start["forced_bos_token_id"] = self.tokenizer.get_lang_id("fr")
        elif family == "nllb":
            self.start["forced_bos_token_id"] = self.tokenizer.convert_tokens_to_ids("fra_Latn")

    def generate(self, source, **settings):
        inputs = self.tokenizer(self.prefix + source, return_tensors="pt")
        with warnings.catch_warnings(action="ignore"):
            return self.model.generate(**inputs, **settings)[0].tolist()


def generated_ids(model, source, beam=1, **options):
    """The start token and what follows, up to the end token."""
    predictor = model.predictor
    [batch] = predictor.batches([Example(source)])
    with torch.no_grad():
        [[best]] = predictor.generate(batch, None, SearchOptions(beam, 1, 1.0, **options), predictor.edits)
    return [token.id for token in [best.target.start, *best.target.outputs[:-1]]]


def before_end(ids, tokenizer):
    start, *rest = [*ids, tokenizer.eos_token_id]
    return [start, *rest[: rest.index(tokenizer.eos_token_id)]]


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("family", TEXT_FAMILIES)
def test_outputs_are_those_of_the_documented_call(family, beam, tiny_folder, tmp_path):
    settings = {"max_new_tokens": NEW_TOKENS}
    if family == "bart":
        settings["forced_bos_token_id"] = 0  # as in the published models
    folder = copy_with(tiny_folder(family), tmp_path / "model", **settings)
    model = load(folder, family)
    recipe = Recipe(folder, family)
    for source in SOURCES:
        expected = recipe.generate(source, num_beams=beam, **recipe.start)
        assert generated_ids(model, source, beam) == before_end(expected, recipe.tokenizer)


@pytest.mark.parametrize("family", ["t5", "marian", "nllb"])
def test_max_length_counts_what_the_library_counts(family, tiny_folder, tmp_path):
    folder = copy_with(tiny_folder(family), tmp_path / "model", max_length=NEW_TOKENS)
    recipe = Recipe(folder, family)
    expected = recipe.generate(SOURCES[0], **recipe.start)
    assert len(expected) == NEW_TOKENS
    assert generated_ids(load(folder, family), SOURCES[0]) == before_end(expected, recipe.tokenizer)


def test_a_minimum_length_does_not_count_the_language_token(tiny_folder, tmp_path):
    eager_to_end = copy_with(tiny_folder("nllb"), tmp_path / "model", sequence_bias=[[[2], 1000.0]])
    assert len(generated_ids(load(eager_to_end, "nllb"), "a dog")) == 2
    assert len(generated_ids(load(eager_to_end, "nllb"), "a dog", min_length=3)) == 2 + 3


@pytest.mark.parametrize("family", TEXT_FAMILIES)
def test_scores_are_those_of_the_documented_loss(family, tiny_folder):
    recipe = Recipe(tiny_folder(family), family)
    source, target = SOURCES[:2]
    inputs = recipe.tokenizer(recipe.prefix + source, text_target=target, return_tensors="pt")
    output = recipe.model(**inputs)
    losses = torch.nn.functional.cross_entropy(output.logits[0], inputs["labels"][0], reduction="none")
    assert_close(losses.mean(), output.loss)
    if family == "mbart":
        losses = losses[:-1]  # its labels repeat the language after the end token, where nothing is generated

    [log_probs] = load(tiny_folder(family), family).predictor.token_log_probs([Example(source, target)])
    assert_close(-torch.tensor(log_probs), losses, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", TEXT_FAMILIES)
def test_the_generation_settings_make_a_plain_call_start_as_we_do(family, tiny_folder, tmp_path):
    folder = copy_with(tiny_folder(family), tmp_path / "model", max_new_tokens=NEW_TOKENS)
    model = load(folder, family)
    recipe = Recipe(folder, family)
    recipe.model.generation_config.update(**model.predictor.generation_settings())
    assert generated_ids(model, SOURCES[0]) == before_end(recipe.generate(SOURCES[0]), recipe.tokenizer)


@pytest.mark.parametrize("family", LANGUAGES)
def test_a_saved_model_remembers_its_languages(family, tiny_folder, tmp_path):
    model = load(copy_with(tiny_folder(family), tmp_path / "model", max_new_tokens=NEW_TOKENS), family)
    model.predictor.save(tmp_path / "saved")
    again = seqlens.load(tmp_path / "saved")
    assert again.predictor.source_tokens(SOURCES[0]) == model.predictor.source_tokens(SOURCES[0])
    assert generated_ids(again, SOURCES[0]) == generated_ids(model, SOURCES[0])

    plain = Recipe(tmp_path / "saved", family if family == "marian-multi" else None)
    assert before_end(plain.generate(SOURCES[0]), plain.tokenizer) == generated_ids(model, SOURCES[0])

    other = LANGUAGES[family][0] or "spa"
    saved = seqlens.load(tmp_path / "saved", target_language=other)
    fresh = seqlens.load(tmp_path / "model", source_language=LANGUAGES[family][0], target_language=other)
    assert generated_ids(saved, SOURCES[0]) == generated_ids(fresh, SOURCES[0])


@pytest.mark.parametrize(("family", "key"), [("mbart", "decoder_start_token_id"), ("mbart-50", "forced_bos_token_id")])
def test_the_language_that_a_generation_config_starts_with_is_the_default(family, key, tiny_folder, tmp_path):
    french = Recipe(tiny_folder(family), family).start[key]
    model = seqlens.load(copy_with(tiny_folder(family), tmp_path / "model", **{key: french}))
    assert model.predictor.tokenizer.tgt_lang == "fr_XX"


def test_mbart_writes_its_language_once_even_if_the_config_forces_it_too(tiny_folder, tmp_path):
    french = Recipe(tiny_folder("mbart"), "mbart").start["decoder_start_token_id"]
    forced = load(copy_with(tiny_folder("mbart"), tmp_path / "model", forced_bos_token_id=french), "mbart")
    assert generated_ids(forced, SOURCES[0]) == generated_ids(load(tiny_folder("mbart"), "mbart"), SOURCES[0])


def test_nllb_reads_its_target_language_first_even_if_the_tokenizer_puts_it_last(tiny_folder, tmp_path):
    folder = copy_with(tiny_folder("nllb"), tmp_path / "model", "tokenizer_config.json", legacy_behaviour=True)
    legacy = load(folder, "nllb").predictor
    assert legacy.source_tokens("a dog")[-1].label == "deu_Latn"
    example = Example("a dog", "un chien")
    assert legacy.target_tokens(example) == load(tiny_folder("nllb"), "nllb").predictor.target_tokens(example)


@pytest.mark.parametrize(("family", "name"), [("t5", "T5"), ("byt5", "ByT5"), ("m2m_100", "M2M100"), ("nllb", "NLLB")])
def test_the_tokenizer_tells_families_of_one_type_apart(family, name, tiny_folder):
    assert load(tiny_folder(family), family).info.facts["Family"] == name


def test_marians_language_token_comes_from_the_source_or_else_from_the_option(tiny_folder, caplog):
    folder = tiny_folder("marian-multi")
    untold = seqlens.load(folder)
    french = seqlens.load(folder, target_language=">>fra<<")
    assert french.score([("a dog", "un")]) == untold.score([(">>fra<< a dog", "un")])
    assert french.score([(">>spa<< a dog", "un")]) == untold.score([(">>spa<< a dog", "un")])
    first, second, *_ = french.predictor.source_tokens("a dog")
    assert first.special and second.word == 0
    assert "many languages" not in caplog.text

    untold.score([("a dog", "un"), ("a man", "un")])
    assert caplog.text.count("Its codes include fra, spa.") == 1
    with pytest.raises(seqlens.SeqlensError, match=r"not a language of this model.*fra"):
        seqlens.load(folder, target_language="fr")
    with pytest.raises(seqlens.SeqlensError, match="Leave `source_language` out"):
        seqlens.load(folder, source_language="eng", target_language="fra")


@pytest.mark.parametrize(
    ("text", "labels", "words"),
    [
        ("été à Noël", "é⋯té⋯▁à⋯▁Noë⋯l", "00000111222222"),
        ("中文 🙂\u3000a", "中⋯⋯文⋯⋯▁🙂⋯⋯⋯▁⋯⋯a", "000000111112222"),
        ("à </s> b", "à⋯</s>b", "002"),
    ],
)
def test_byt5s_bytes_are_labelled_with_their_characters_and_words(text, labels, words, tiny_folder):
    *tokens, _ = seqlens.load(tiny_folder("byt5")).predictor.source_tokens(text)
    assert "".join(token.label for token in tokens) == labels
    assert "".join(str(token.word) for token in tokens if not token.special) == words


def test_byt5s_bytes_merge_into_words(tiny_folder):
    [batch] = seqlens.load(tiny_folder("byt5")).predictor.batches([Example("été à Noël, 中文")])
    assert merge_subwords(batch.source, 0)[1] == ["été", "à", "Noël", ",", "中", "文", "</s>"]


@pytest.mark.parametrize("family", ["byt5", "bart", "whisper"])
def test_generated_bytes_are_labelled_with_the_characters_that_they_spell(family, tiny_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder(family))
    ids = tokenizer("à 中🙂\u00ad", add_special_tokens=False)["input_ids"]
    assert "".join(labels_of(tokenizer, ids)) == "à⋯▁中⋯⋯🙂⋯⋯⋯\u00ad⋯"
    assert labels_of(tokenizer, ids[:5]) == ["à", "⋯", "▁", "<0xE4>", "<0xB8>"]


def test_a_prediction_of_byt5_shows_the_characters_of_its_text(tiny_folder, tmp_path):
    ids = transformers.ByT5Tokenizer()("é中", add_special_tokens=False)["input_ids"]
    bias = [[ids[:length], 1000.0 * length] for length in range(1, len(ids) + 1)]
    folder = copy_with(tiny_folder("byt5"), tmp_path / "model", max_new_tokens=len(ids), sequence_bias=bias)
    [[best]] = [each.candidates for each in seqlens.load(folder).predictor.search([Example("a")], SearchOptions())]
    assert (best.text, best.tokens) == ("é中", ["é", "⋯", "中", "⋯", "⋯"])


@pytest.mark.parametrize("family", ["mbart", "nllb"])
def test_the_tree_of_a_search_ends_in_its_candidates(family, tiny_folder, tmp_path):
    model = load(copy_with(tiny_folder(family), tmp_path / "model", max_new_tokens=NEW_TOKENS), family)
    nodes = model.predictor.search_tree(Example(SOURCES[0]), SearchOptions(3))
    candidates = model.search(SOURCES[:1], beam=3, nbest=3)[0].candidates
    assert [node.text for node in nodes if node.text is not None] == [candidate.text for candidate in candidates]
