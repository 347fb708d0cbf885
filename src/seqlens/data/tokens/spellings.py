"""The vocabularies of an export, as other programs read them."""

from collections.abc import Sequence

from seqlens.data.tokens.tokenizer import Tokenizer
from seqlens.data.tokens.tokenizers import Tokenizers


def spellings(tokenizers: Tokenizers) -> tuple[list[str], list[str]]:
    """Return the spelling of each source id and of each target id. No two are alike."""
    source = _distinct_spellings(tokenizers.source, list(tokenizers.features))
    if tokenizers.joint:
        return source, source
    return source, _distinct_spellings(tokenizers.target, ())


def _distinct_spellings(tokenizer: Tokenizer, features: Sequence[str]) -> list[str]:
    """Spell the tokens and then the features. The second of two that are spelled alike gets its id added."""
    names = [tokenizer.segmenter.spelling(token) for token in tokenizer.tokens]
    names += [f"⟨{feature}⟩" for feature in features]
    distinct: dict[str, None] = {}
    for index, name in enumerate(names):
        while name in distinct:
            name += f"#{index}"
        distinct[name] = None
    return list(distinct)
