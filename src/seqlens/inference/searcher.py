"""Searching for the outputs of examples of text, with any model that decodes step by step. It needs no torch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from seqlens.core.constants import END, SPECIAL_LABELS
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import BeamNode, Candidate, Example, Prediction
from seqlens.core.option_names import option
from seqlens.core.predictor import SearchOptions, Units
from seqlens.data.tokens import Tokenizers
from seqlens.data.tokens.pipeline import TextPipeline
from seqlens.inference.lexicon import Lexicon, with_answer_first
from seqlens.inference.terms import ExampleTerms, word_edges
from seqlens.metrics.familiarity import TargetCounts
from seqlens.search.beam import beam_search
from seqlens.search.decoding import Decoding, Hypothesis, Link, follow
from seqlens.search.terms import TermRule, WordEdges

# The size of a batch:
_SEARCH_TOKENS = 24_000  # source tokens × beam
_SEARCH_HYPOTHESES = 1280
_MAX_LOGITS = 1 << 27  # only very large vocabularies reach this

_MIN_BEAM_FOR_TERMS = 10


class SearchDefaults(Protocol):
    """How a model searches unless a call says otherwise, as `SearchConfig` has it."""

    @property
    def beam(self) -> int: ...
    @property
    def length_penalty(self) -> float: ...
    def limit(self, source_length: int) -> int: ...


@runtime_checkable
class HasTokenizers(Protocol):
    """A model that cuts text with seqlens's own tokenizers, whatever runs its search."""

    tokenizers: Tokenizers


class SearchBatch(NamedTuple):
    """Some examples of like length."""

    rows: list[int]  # their indices
    examples: list[Example]
    sources: list[list[int]]
    limits: list[int]  # on the tokens of each output


BatchSearch = Callable[[SearchBatch], list[list[Hypothesis]]]


class Searcher(ABC):
    """The base class of seqlens's own neural predictors, in PyTorch or exported. A subclass provides `_start`.

    Args:
        tokenizers: The tokenizers that the model was trained with.
        config: The default beam and length penalty, and the limit on the length of outputs.
        max_tokens: The most tokens that a source or an output may have.

    Attributes:
        lexicon: The remembered answers and the word list that `search` consults. At first there are none.
        target_counts: The n-grams of the training targets, if they are known.
    """

    def __init__(self, tokenizers: Tokenizers, config: SearchDefaults, max_tokens: int) -> None:
        self.tokenizers = tokenizers
        self.config = config
        self.max_tokens = max_tokens
        self.lexicon = Lexicon()
        self.target_counts: TargetCounts | None = None
        self._max_logit_rows = max(1, _MAX_LOGITS // tokenizers.target_size)

    @property
    def pipeline(self) -> TextPipeline:
        return TextPipeline(self.tokenizers, self.config.limit, self.max_tokens)

    @property
    def source_units(self) -> Units:
        return self.tokenizers.source.config.units

    @property
    def target_units(self) -> Units:
        return self.tokenizers.target.config.units

    def search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        self._check(options)
        predictions = self._with_wordlist(lambda options: self._plain_search(examples, options), options)
        for row, answer in self._overruling_answers(examples, predictions, options).items():
            predictions[row] = with_answer_first(predictions[row], answer)
        return self._finished(examples, predictions, options)

    def search_with_terms(
        self,
        examples: Sequence[Example],
        terms: Sequence[Sequence[Sequence[str]]],
        options: SearchOptions,
        positions: Sequence[Sequence[Sequence[int]]] | None = None,
    ) -> list[Prediction]:
        """Search for the best outputs that hold some terms as whole words.

        Args:
            examples: The inputs.
            terms: The terms of each example. A term is a list of spellings, of which the output needs any one.
            options: As for `search`. The beam is widened to make room for the terms.
            positions: The source tokens that each term stands for, if that is known. A term that the model finds
                unlikely is then written only while it attends to those.

        Returns:
            One prediction for each example, which has no candidates if no such output was found.
        """
        self._check(options)
        encoded = [
            ExampleTerms(terms[row], example, self.tokenizers, positions[row] if positions else None)
            for row, example in enumerate(examples)
        ]

        def search(options: SearchOptions) -> list[Prediction]:
            wide = replace(options, beam=max(self._beam(options), _MIN_BEAM_FOR_TERMS))

            def search_batch(batch: SearchBatch) -> list[list[Hypothesis]]:
                rule = TermRule([encoded[row].terms for row in batch.rows], self._word_edges, options.min_length or 0)
                limits = [limit + encoded[row].room for row, limit in zip(batch.rows, batch.limits, strict=True)]
                return self._beam_search(self._start(batch), limits, wide, terms=rule)

            return self._predict_in_batches(examples, wide, search_batch, lambda row, ids: encoded[row].typed(ids))

        return self._finished(examples, self._with_wordlist(search, options), options)

    def search_tree(self, example: Example, options: SearchOptions) -> list[BeamNode]:
        self._check(options)
        links: list[Link] = []
        endings: list[Hypothesis] = []
        options = replace(options, rivals=self._beam(options))
        if self.lexicon.wordlist is not None:
            options = replace(options, nbest=options.rivals)
        for batch in self._batches([example], self.pipeline.encode_sources([example]), options):
            (endings,) = self._watched_search(batch, options, links)
        return self._tree(example, links, endings)

    def twins(self, example: Example) -> list[tuple[str, str]]:
        return self.tokenizers.twins(example)

    def normalize_reference(self, reference: str) -> str:
        return self.tokenizers.target.segmenter.normalize_reference(reference)

    def rejection_reason(self, example: Example) -> str | None:
        return self.pipeline.rejection_reason(example)

    @abstractmethod
    def _start(self, batch: SearchBatch) -> Decoding:
        """Encode the sources of a batch."""

    @abstractmethod
    def _member_log_probs(self, outputs: Sequence[Example]) -> Iterator[tuple[list[int], np.ndarray]]:
        """For an ensemble, yield some rows at a time with their targets' log-probabilities, [network, row]."""

    def _plain_search(self, examples: Sequence[Example], options: SearchOptions) -> list[Prediction]:
        return self._predict_in_batches(examples, options, lambda batch: self._search_batch(batch, options))

    def _search_batch(self, batch: SearchBatch, options: SearchOptions) -> list[list[Hypothesis]]:
        return self._beam_search(self._start(batch), batch.limits, options)

    def _watched_search(self, batch: SearchBatch, options: SearchOptions, links: list[Link]) -> list[list[Hypothesis]]:
        """Search as `_plain_search` does, and add the beam of each step to `links`."""
        return self._beam_search(self._start(batch), batch.limits, options, links=links)

    def _map_batches(
        self, search: BatchSearch, batches: list[SearchBatch], hypotheses: int
    ) -> list[list[list[Hypothesis]]]:
        """Search each batch. All together they start with so many hypotheses."""
        return list(map(search, batches))

    def _hypotheses_in_batch(self, options: SearchOptions) -> int:
        """Return how many a batch starts with, unless a batch size is given."""
        return _SEARCH_HYPOTHESES

    def _beam(self, options: SearchOptions) -> int:
        return options.beam or max(self.config.beam, options.nbest)

    def _length_penalty(self, options: SearchOptions) -> float:
        if options.length_penalty is None:
            return self.config.length_penalty
        return options.length_penalty

    def _check(self, options: SearchOptions) -> None:
        if self.target_units == "labels":
            options.refuse_rules("A classifier")
        if (options.min_length or 0) > self.max_tokens:
            raise SeqlensError(f"This model writes at most {self.max_tokens:,} tokens. Lower {option('min_length')}.")

    def _beam_search(
        self,
        decoding: Decoding,
        limits: list[int],
        options: SearchOptions,
        *,
        banned: list[int] | None = None,
        terms: TermRule | None = None,
        links: list[Link] | None = None,
    ) -> list[list[Hypothesis]]:
        beam = self._beam(options)
        return beam_search(
            decoding,
            limits,
            beam=beam,
            nbest=options.nbest,
            length_penalty=self._length_penalty(options),
            rivals=options.candidates(beam),
            min_length=options.min_length or 0,
            no_repeat=options.no_repeat or 0,
            banned=self.tokenizers.never_output if banned is None else banned,
            terms=terms,
            links=links,
        )

    def _batches(
        self, examples: Sequence[Example], sources: Sequence[list[int]], options: SearchOptions
    ) -> list[SearchBatch]:
        """Group the examples that can be read. The longest go first, so that parallel workers finish together."""
        beam = self._beam(options)
        batch_size = options.batch_size or max(1, min(self._hypotheses_in_batch(options), self._max_logit_rows) // beam)
        pipeline = self.pipeline
        batches = []
        for rows in pipeline.batch_rows(examples, sources, sources, _SEARCH_TOKENS // beam, batch_size):
            batch_sources = [sources[row] for row in rows]
            limits = pipeline.output_limits(batch_sources)
            if options.min_length:  # with room for the output to come to a natural end
                limits = [min(limit + options.min_length, self.max_tokens) for limit in limits]
            batches.append(SearchBatch(rows, [examples[row] for row in rows], batch_sources, limits))
        return batches[::-1]

    def _predict_in_batches(
        self,
        examples: Sequence[Example],
        options: SearchOptions,
        search: BatchSearch,
        forced: Callable[[int, list[int]], Sequence[str | None]] | None = None,
    ) -> list[Prediction]:
        """Run a search on each batch. `forced` gives the tokens that the user typed, for a row and an output's ids."""
        pipeline = self.pipeline
        sources = pipeline.encode_sources(examples)
        batches = self._batches(examples, sources, options)
        results = self._map_batches(search, batches, len(examples) * self._beam(options))
        found: dict[int, list[Hypothesis]] = {}
        for batch, result in zip(batches, results, strict=True):
            found.update(zip(batch.rows, result, strict=True))

        predictions = []
        for row, example in enumerate(examples):
            if row not in found:
                predictions.append(pipeline.refusal(example, sources[row]))
                continue
            typed = [forced(row, hypothesis.tokens) for hypothesis in found[row]] if forced else []
            prediction = pipeline.prediction(example, sources[row], found[row], typed)
            if not found[row] and options.no_repeat and options.min_length:
                rules = f"{option('min_length')} and {option('no_repeat')}"
                prediction = replace(prediction, problem=f"the search found no output that keeps both {rules}")
            predictions.append(prediction)
        return predictions

    def _with_wordlist(
        self, search: Callable[[SearchOptions], list[Prediction]], options: SearchOptions
    ) -> list[Prediction]:
        wordlist = self.lexicon.wordlist
        if wordlist is None:
            return search(options)
        found = search(replace(options, nbest=self._beam(options)))
        return [wordlist.rerank(prediction, self._length_penalty(options)) for prediction in found]

    def _overruling_answers(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], options: SearchOptions
    ) -> dict[int, Candidate]:
        """Return the remembered answers that the search did not put first, by their rows, with their probabilities."""
        if not self.lexicon.answers:
            return {}
        texts = {}
        for row, (example, prediction) in enumerate(zip(examples, predictions, strict=True)):
            answer = self.lexicon.answers.get(example.input, prediction.text)
            if prediction.candidates and answer != prediction.text:
                texts[row] = answer
        target = self.tokenizers.target
        tokens = [target.segmenter.split(text) for text in texts.values()]

        def score(batch: SearchBatch) -> list[list[Hypothesis]]:
            outputs = [target.ids(tokens[row]) for row in batch.rows]
            return [[found] for found in follow(self._start(batch), outputs, self._length_penalty(options))]

        overruled = [examples[row] for row in texts]
        forced = self._predict_in_batches(overruled, SearchOptions(beam=1), score, lambda row, _: tokens[row])
        return {row: replace(found.candidates[0], text=texts[row]) for row, found in zip(texts, forced, strict=True)}

    def _finished(
        self, examples: Sequence[Example], predictions: list[Prediction], options: SearchOptions
    ) -> list[Prediction]:
        if self.lexicon:
            count = options.candidates(self._beam(options))
            predictions = [replace(prediction, candidates=prediction.candidates[:count]) for prediction in predictions]
        if options.rivals:
            self._add_evidence(examples, predictions)
        return predictions

    def _add_evidence(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> None:
        """Note of each best output whether it is remembered, how familiar it is, and how an ensemble differs on it."""
        outputs = [replace(example, target=found.text) for example, found in zip(examples, predictions, strict=True)]
        for output, prediction in zip(outputs, predictions, strict=True):
            if self.lexicon.answers.get(output.input) == output.target:
                prediction.evidence["remembered"] = 1.0
        if self.target_counts is not None:
            familiarity = self.target_counts.evidence(list(map(self.tokenizers.encode_target, outputs)))
            for prediction, evidence in zip(predictions, familiarity, strict=True):
                prediction.evidence.update(evidence)
        for rows, log_probs in self._member_log_probs(outputs):
            with np.errstate(invalid="ignore"):  # an output may have no probability at all
                spreads = np.log1p(np.nan_to_num(log_probs.std(axis=0, ddof=1)))
            for row, spread in zip(rows, spreads.tolist(), strict=True):
                predictions[row].evidence["disagreement"] = spread

    @cached_property
    def _word_edges(self) -> WordEdges:
        return word_edges(self.tokenizers.target)

    def _tree(self, example: Example, links: list[Link], endings: list[Hypothesis]) -> list[BeamNode]:
        nodes: list[BeamNode] = []
        node_of: dict[tuple[int, ...], int] = {}
        beam: list[tuple[tuple[int, ...], float]] = [((), 0.0)]
        for link in links:
            moves = zip(link.parents, link.tokens, link.token_log_probs, strict=True)
            beam = [((*beam[parent][0], token), beam[parent][1] + log_prob) for parent, token, log_prob in moves]
            for ids, log_prob in beam:
                if log_prob > -math.inf:
                    (token,) = self.tokenizers.output_tokens(ids[-1:], example)
                    node_of[ids] = len(nodes)
                    nodes.append(
                        BeamNode(node_of.get(ids[:-1]), self.tokenizers.target.segmenter.label(token), log_prob)
                    )
        for ending in endings:
            text = self.pipeline.output_text(ending.tokens, example)
            nodes.append(BeamNode(node_of.get(tuple(ending.tokens)), SPECIAL_LABELS[END], ending.log_prob, text))
        return nodes
