"""Running many small procedures that each call for searches, so that their searches share batches.

A task is a generator. It yields the requests that it needs answered, is sent their predictions, and returns its result.
So the steps for one input read from top to bottom, while the model sees each round of all inputs at once.
"""

from collections.abc import Callable, Generator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeAlias, TypeVar

from seqlens.core.examples import Example, Prediction
from seqlens.inference.controls.words import Place

Result = TypeVar("Result")
Spellings: TypeAlias = tuple[str, ...]  # of one term; any of them will do


class Term(NamedTuple):
    """Words that an output must hold, and the place in the source that they stand for, if that is known."""

    spellings: Spellings
    place: Place | None = None


class Request(NamedTuple):
    """One search: for the best outputs of an example, or for the best that hold some terms."""

    example: Example
    terms: tuple[Term, ...] = ()


Task: TypeAlias = Generator[list[Request], list[Prediction], Result]


def ask(example: Example, terms: Sequence[Term] = ()) -> Task[Prediction]:
    """The task of one search. If no output has the terms in their places, they may stand anywhere."""
    (prediction,) = yield [Request(example, tuple(terms))]
    if not prediction.candidates and any(term.place for term in terms):
        (prediction,) = yield [Request(example, tuple(Term(term.spellings) for term in terms))]
    return prediction


def together(tasks: Sequence[Task[Result]]) -> Task[list[Result]]:
    """The task of running several side by side."""
    results: dict[int, Result] = {}
    replies: dict[int, list[Prediction] | None] = dict.fromkeys(range(len(tasks)))
    while True:
        requests = {}
        for index, reply in replies.items():
            try:
                requests[index] = next(tasks[index]) if reply is None else tasks[index].send(reply)
            except StopIteration as finished:
                results[index] = finished.value
        if not requests:
            return [results[index] for index in range(len(tasks))]
        predictions = iter((yield list(chain.from_iterable(requests.values()))))
        replies = {index: list(islice(predictions, len(own))) for index, own in requests.items()}


def run(task: Task[Result], search: Callable[[list[Request]], list[Prediction]]) -> Result:
    """Run a task to its end. `search` answers each round of requests, and never gets the same one twice."""
    known: dict[Request, Prediction] = {}
    try:
        requests = next(task)
        while True:
            new = [request for request in dict.fromkeys(requests) if request not in known]
            known.update(zip(new, search(new), strict=True))
            requests = task.send([known[request] for request in requests])
    except StopIteration as finished:
        result: Result = finished.value
        return result
