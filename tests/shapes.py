"""Checks the shapes in annotations on every call. `check_shapes` must come before seqlens is imported."""

import jaxtyping

_PACKAGES = "nn", "models", "inference", "search", "analysis", "training.optimizers"


def check_shapes():
    checked = jaxtyping.jaxtyped

    def where_shaped(typechecker):
        # mypy checks the plain types. Wrapping every function would compile each closure anew whenever it is made.
        def decorate(target):
            has_shapes = "jaxtyping." in repr(getattr(target, "__annotations__", None))
            return checked(target, typechecker=typechecker) if has_shapes else target

        return decorate

    jaxtyping.jaxtyped = where_shaped  # the hook puts this name on each function and class
    jaxtyping.install_import_hook(
        [f"seqlens.{package}" for package in _PACKAGES],
        "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))",
    )
