"""`LivePage`: the HTML of a model's live page, and the answers to its requests."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, final

from seqlens.core.entry import entry_point
from seqlens.core.examples import Example
from seqlens.core.predictor import SearchOptions
from seqlens.inference.answering import Answering
from seqlens.inference.controls import NO_CONTROLS, Controls
from seqlens.live.description import describe_model, first_inputs, input_texts
from seqlens.live.document import render_document
from seqlens.live.view import Viewer

# What a saved page may spend on knocking heads out beforehand.
_MAX_KNOCKOUTS = 16
_KNOCKOUT_SECONDS = 3.0
_KNOCKOUT_BYTES = 3_000_000


@final
class LivePage:
    """The live page of one model. Several threads may use it at once.

    Args:
        model: A `Model` or an `ExportedModel`.
    """

    def __init__(self, model: Answering) -> None:
        self._model = model
        self._viewer = Viewer(model)

    def html(self, with_samples: bool = True) -> str:
        """Return the page. It needs nothing but the answers to `POST view`, at an address relative to its own.

        Args:
            with_samples: Whether it offers some held-out inputs, which are a part of the user's data.
        """
        samples = first_inputs(self._model) if with_samples else []
        return render_document({"model": describe_model(self._model), "examples": samples})

    @entry_point
    def view(
        self, example: Example, options: SearchOptions, removed: Sequence[str] = (), controls: Controls = NO_CONTROLS
    ) -> dict[str, Any]:
        """Return what the page shows of one input, as plain JSON of a bounded size.

        Args:
            example: The input, without the model's prefix. If it has a target, that is shown in place of a search.
            options: How to search.
            removed: The heads to knock out, such as "cross.0.1". One that the model lacks raises a `SeqlensError`.
            controls: As for `Answering.answer`.
        """
        return self._viewer.view(example, options, removed, controls)

    def saved_html(self, example: Example, view: dict[str, Any], sections: str, interventions: Sequence[str]) -> str:
        """Return a page that shows one view without a server, with as many single knock-outs as are cheap.

        Args:
            example: The input, as for `view`.
            view: What `view` gave for it with the default options.
            sections: More HTML, to go below the view.
            interventions: Those that the model runs under already.
        """
        saved = {"view": view, "knockouts": self._single_knockouts(example, view), "under": interventions}
        texts = input_texts(self._model, example)
        if self._model.predictor.source_units == "files":
            texts[0] = Path(example.source).name  # its folder is private to the user
        return render_document({"model": describe_model(self._model), "examples": [texts], "saved": saved}, sections)

    def _single_knockouts(self, example: Example, view: dict[str, Any]) -> dict[str, dict[str, Any]]:
        heads = self._viewer.ranked_heads(example, view)
        count = min(_MAX_KNOCKOUTS, _KNOCKOUT_BYTES // len(repr(view)))
        deadline = time.monotonic() + _KNOCKOUT_SECONDS
        views = {}
        for head in heads[:count]:
            views[head] = self.view(example, SearchOptions(), [head])
            if time.monotonic() > deadline:
                break
        return views
