"""The limits on requests. They bound the memory and the time that one client can take from the others."""

import re
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, Field

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import option
from seqlens.core.predictor import SearchOptions
from seqlens.inference.answering import Answering

_USUAL_BEAM = 5  # stands for a beam that is left to the model
_SPELLED_CHARACTERS = 500  # for a model that takes a step of its search for each character
_TRAINED_MARGIN = 2  # times the long inputs of such a model's training
_DOUBLING_LENGTH = 1000  # attention makes the time grow with the square of the length
_WORK_PER_OUTPUT = 10  # even the shortest input gets an output of some tokens
# Line breaks and most punctuation. Finding the true ends would take too long for the event loop.
_POSSIBLE_SENTENCE_END = re.compile(r"(?:[^\w\s,'’-]|[\n\r\u2028\u2029])+")

GivenInput = str | list[str]


class Limits(BaseModel):
    """The most that the server accepts."""

    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)

    body_bytes: int = Field(default=1 << 20, description="The size of a request's body. More gives 413.")
    body_seconds: float = Field(default=10, description="The time in which a body must arrive. More gives 408.")
    inputs: int = Field(default=1000, description="The inputs of a request. More gives 422.")
    input_characters: int = Field(default=5000, description="The length of an input in all its parts. More gives 422.")
    beam: int = Field(default=32, description="`beam` and `nbest`. More gives 422.")
    min_length: int = Field(default=200, description="`min_length` and `no_repeat`. More gives 422.")
    work: int = Field(
        default=250_000,
        description=f"The work of a request. An input of n characters counts n + n² / {_DOUBLING_LENGTH}, and "
        f"`min_length` + {_WORK_PER_OUTPUT} for each output or split sentence, all times the beam. "
        f"The model's own beam counts as {_USUAL_BEAM}. More gives 422.",
    )
    waiting_requests: int = Field(default=512, description="The requests that await an answer. More gives 503.")
    waiting_work: int = Field(default=2_000_000, description="The work that they have left. More gives 503.")

    def fitted(self, model: Answering) -> "Limits":
        """Return the limits for one model. A pronunciation model would take minutes over a page of text."""
        if model.predictor.source_units != "characters":
            return self
        characters = max(_SPELLED_CHARACTERS, _TRAINED_MARGIN * (model.expected_lengths.max_source or 0))
        return self.model_copy(update={"input_characters": min(characters, self.input_characters)})

    def check_defaults(self, options: SearchOptions) -> None:
        """Refuse defaults of the server that no request would be allowed."""
        for name, limit in (("beam", self.beam), ("min_length", self.min_length), ("no_repeat", self.min_length)):
            value = getattr(options, name)
            if value is not None and value > limit:
                raise SeqlensError(f"A server's {option(name)} can be {limit} at most, not {value}. Lower it.")

    def checked_work(self, inputs: Sequence[GivenInput], options: SearchOptions, split_sentences: bool) -> list[int]:
        """Return a rough measure of the time that each input takes, or raise an error if there is too much of it."""
        beam = options.beam or max(_USUAL_BEAM, options.nbest)
        work = []
        total = 0
        for number, given in enumerate(inputs, 1):
            text = given if isinstance(given, str) else "".join(given)
            if len(text) > self.input_characters:
                raise SeqlensError(
                    f"Input {number} has {len(text):,} characters, and the limit is {self.input_characters:,}. "
                    "Send it in parts."
                )
            outputs = 1
            if split_sentences:
                outputs += sum(end.end() < len(text) for end in _POSSIBLE_SENTENCE_END.finditer(text))
            reading = len(text) + len(text) ** 2 // _DOUBLING_LENGTH
            writing = outputs * (_WORK_PER_OUTPUT + (options.min_length or 0))
            work.append(beam * (reading + writing))
            total += work[-1]
            if total > self.work:
                raise SeqlensError(_too_much_work(number, self.work))
        return work


LIMITS = Limits()


def _too_much_work(number: int, limit: int) -> str:
    return (
        f"With input {number}, the request passes the limit of {limit:,} on its work, which grows with the characters "
        "and the beam. Send fewer or shorter inputs, or use a narrower beam."
    )
