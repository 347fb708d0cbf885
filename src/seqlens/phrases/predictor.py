"""The phrase-based model behind the `Predictor` protocol, which is how the rest of seqlens sees a model."""

from collections.abc import Mapping, Sequence

import numpy as np

from seqlens.core.constants import MAX_TOKENS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Candidate, Example, Prediction
from seqlens.core.links import Link
from seqlens.core.option_names import option
from seqlens.core.predictor import SearchOptions, Units
from seqlens.core.sections import Section
from seqlens.phrases.alignment.aligner import CorpusSide
from seqlens.phrases.candidates import make_candidates
from seqlens.phrases.sections import phrase_section
from seqlens.phrases.system import System
from seqlens.phrases.text.tokens import tokenize

_TRANSLATIONS_PER_CHUNK = 20_000


class PhrasePredictor:
    """A phrase-based system with the weights of its features.

    Several threads may use one predictor at once. The system is only read, and each call has its own output vocabulary
    and scratch arrays.

    Args:
        system: The phrase table, the language models and the rest that training built.
        weights: The weight of each feature by its name, in the order of `initial_weights`.
    """

    def __init__(self, system: System, weights: Mapping[str, float]) -> None:
        self.system = system
        self.weights = dict(weights)

    @property
    def source_units(self) -> Units:
        return self.system.tokenizer.source_units

    @property
    def target_units(self) -> Units:
        return self.system.tokenizer.target_units

    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        """Translate the examples' sources, and return one prediction for each, in order."""
        if options.length_penalty is not None:
            raise SeqlensError(
                f"A phrase-based model has no {option('length_penalty')}. Its length is tuned, as the weight `words` "
                "in phrases/weights.json."
            )
        options.refuse_rules("A phrase-based model")
        chunk_size = max(1, _TRANSLATIONS_PER_CHUNK // max(options.nbest, options.rivals))
        predictions = []
        for start in range(0, len(examples), chunk_size):
            predictions += self._search_chunk(examples[start : start + chunk_size], options)
        return predictions

    def _search_chunk(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        system = self.system
        vocabulary = system.new_output_vocabulary()
        sentences = [system.split(example.source) for example in examples]
        # A sentence that is too long is decoded as an empty one, so that the results stay in line with the examples.
        decodable = [tokens if len(tokens) <= MAX_TOKENS else [] for tokens in sentences]
        source = system.encode(decodable, vocabulary)
        weights = np.array(list(self.weights.values()), float)
        beam = options.beam or system.config.search.beam
        nbest_lists = system.decoder.decode(source, weights, beam, options.candidates(beam))

        predictions = []
        for example, tokens, nbest in zip(examples, sentences, nbest_lists, strict=True):
            if len(tokens) > MAX_TOKENS:
                problem = f"it has {len(tokens):,} tokens, and the limit is {MAX_TOKENS:,}"
                predictions.append(Prediction([], problem=problem))
                continue
            candidates: list[Candidate] = list(make_candidates(system, vocabulary, example.source, tokens, nbest))
            unknown = [token for token in tokens if not system.knows(token)]
            predictions.append(Prediction(candidates, tokens, unknown, twins=system.twins(example.source)))
        return predictions

    def word_links(self, pairs: Sequence[Example]) -> list[set[Link]]:
        """Link the words of each pair with the aligner that the phrase table was made with.

        Words are what stands between spaces. Two words are linked if any of their tokens are.
        """
        sources, source_word_of = _tokenize_words([pair.source for pair in pairs], self.source_units)
        targets, target_word_of = _tokenize_words([pair.target or "" for pair in pairs], self.target_units)
        token_links = self.system.aligner.align(sources, targets)
        links = []
        for row in range(len(pairs)):
            links.append({(source_word_of[row][i], target_word_of[row][j]) for i, j in token_links.of(row)})
        return links

    def sections(self, examples: Sequence[Example]) -> Sequence[Section]:
        """Return the report's section that shows how each example is cut into phrases and reordered."""
        predictions = self.search(examples, SearchOptions())
        return [phrase_section(predictions, self.weights)]


def _tokenize_words(texts: Sequence[str], units: Units) -> tuple[CorpusSide, list[list[int]]]:
    """Return the texts' tokens, and for each token the index of the word between spaces that it is part of."""
    sentences = []
    word_indices = []
    for text in texts:
        tokens: list[str] = []
        indices: list[int] = []
        for index, word in enumerate(text.split()):
            word_tokens = tokenize(word, units)
            tokens += word_tokens
            indices += [index] * len(word_tokens)
        sentences.append(tokens)
        word_indices.append(indices)
    return CorpusSide.of(sentences), word_indices
