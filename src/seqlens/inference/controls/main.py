"""`Controls`: what a user asks of the outputs, read and checked once."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import option
from seqlens.core.predictor import TextModel
from seqlens.data.readers import Data
from seqlens.inference.controls.lexicon import UserLexicon

if TYPE_CHECKING:
    from seqlens.inference.answering import Answering


@dataclass(frozen=True)
class Controls:
    """What `Answering.answer` does beyond searching. Several threads may use one at once.

    Attributes:
        lexicon: Whole inputs with their answers.
        glossary: Terms with the words that must stand for them.
        split_sentences: Whether each sentence of an input is answered on its own.
    """

    lexicon: UserLexicon | None = None
    glossary: object | None = None
    split_sentences: bool = False

    @classmethod
    def of(
        cls,
        model: "Answering",
        *,
        lexicon: Data | None = None,
        glossary: Data | None = None,
        split_sentences: bool = False,
    ) -> "Controls":
        """Read a lexicon and a glossary for a model, and refuse what the model has no use for.

        Args:
            model: The model whose outputs are to be controlled.
            lexicon: A file, a dict, pairs or a table of whole inputs with their answers.
            glossary: The same, of terms with the words that must stand for them.
            split_sentences: Whether each sentence of an input is answered on its own.
        """
        wishes = {"lexicon": lexicon is not None, "glossary": glossary is not None, "split_sentences": split_sentences}
        for name, is_wanted in wishes.items():
            reason = _why_unsuited(model, name) if is_wanted else None
            if reason:
                raise SeqlensError(f"{model.path} {reason}. Leave {option(name)} out.")
        return cls(
            lexicon=None if lexicon is None else UserLexicon.read(lexicon, model.columns),
            glossary=glossary,
            split_sentences=bool(split_sentences),
        )


NO_CONTROLS = Controls()


def _why_unsuited(model: "Answering", name: str) -> str | None:
    predictor = model.predictor
    if isinstance(predictor, TextModel):
        return "is a model of text, with no right answers"
    if name == "lexicon":
        return None
    if predictor.source_units == "files":
        return "reads files, and not text"
    if predictor.target_units == "labels":
        return "is a classifier, which gives one label for a whole input"
    return None
