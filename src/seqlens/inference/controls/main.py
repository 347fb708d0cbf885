"""`Controls`: what a user asks of the outputs, read and checked once."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import option
from seqlens.core.predictor import TextModel
from seqlens.data.readers import Columns, Data
from seqlens.inference.controls.entries import read_entries
from seqlens.inference.controls.glossary import Glossary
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
    glossary: Glossary | None = None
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
            reason = why_unsuited(model, name) if is_wanted else None
            if reason:
                raise SeqlensError(f"{model.path} {reason}. Leave {option(name)} out.")
        answers = None
        if lexicon is not None:
            answers = UserLexicon(read_entries(lexicon, model.columns, "lexicon"), model.predictor)
        terms = None
        if glossary is not None:
            names = Columns(usual=model.columns.names, by_number=False)  # terms have no features
            terms = Glossary(read_entries(glossary, names, "glossary"))
        return cls(answers, terms, bool(split_sentences))

    @property
    def is_empty(self) -> bool:
        return self.lexicon is None and self.glossary is None and not self.split_sentences


NO_CONTROLS = Controls()


def why_unsuited(model: "Answering", name: str) -> str | None:
    """Return why a model has no use for the control of this name, as the rest of a sentence, or None if it has."""
    predictor = model.predictor
    if isinstance(predictor, TextModel) or model.columns.own_target:
        return "is a model of text, with no right answers"
    if name == "lexicon":
        return None
    if predictor.source_units == "files":
        return "reads files, and not text"
    if predictor.target_units == "labels":
        return "is a classifier, which gives one label for a whole input"
    if name == "split_sentences" and model.columns.second_source is not None:
        return "reads two sources together"
    return None
