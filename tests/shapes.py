"""Checks the shapes in annotations as the tests run. `check_shapes` must come before seqlens is imported."""

from collections import Counter
from functools import wraps

import jaxtyping

_PACKAGES = "nn", "models", "inference", "search", "analysis", "training.optimizers"
# A check takes longer than a tiny model's own work, and the later steps of training or of a search repeat the first.
CHECKED_CALLS = 30
calls = Counter()  # of each function in the present test


def _first_calls_checked(plain, checked):
    @wraps(plain)
    def call(*arguments, **options):
        calls[plain.__code__] += 1
        if calls[plain.__code__] <= CHECKED_CALLS:
            return checked(*arguments, **options)
        return plain(*arguments, **options)

    return call


def check_shapes():
    jaxtyped = jaxtyping.jaxtyped

    def where_shaped(typechecker):
        def decorate(target):
            # mypy checks the plain types. Wrapping every function would compile each closure anew whenever it is made.
            if "jaxtyping." not in repr(getattr(target, "__annotations__", None)):
                return target
            checked = jaxtyped(target, typechecker=typechecker)
            if isinstance(target, type):
                return checked
            return _first_calls_checked(target, checked)

        return decorate

    jaxtyping.jaxtyped = where_shaped  # the hook puts this name on each function and class
    jaxtyping.install_import_hook(
        [f"seqlens.{package}" for package in _PACKAGES],
        "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))",
    )
