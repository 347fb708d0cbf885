"""`Model.intervene`: a model that runs under interventions in all that it does."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from torch import Tensor

from seqlens.analysis.heads.head import heads_of
from seqlens.analysis.interventions.evidence import leaves_context
from seqlens.analysis.interventions.hooks import intervention_hooks
from seqlens.analysis.interventions.spec import Intervention
from seqlens.core.errors import SeqlensError
from seqlens.core.examples import Example
from seqlens.core.hooks import NO_HOOKS, SITES, HookPoint, Hooks
from seqlens.core.log import log
from seqlens.core.option_names import by_interface
from seqlens.core.predictor import Editable, Predictor, Traceable
from seqlens.workflows.explain.measure import ExplainOptions, first_trace, measure_with_roles
from seqlens.workflows.explain.sample import sample_with_targets
from seqlens.workflows.model_info import ModelInfo
from seqlens.workflows.model_steps import ModelSteps
from seqlens.workflows.research.components import Components
from seqlens.workflows.research.inputs import note_ensemble, require_attention

UserHook = Callable[[HookPoint, Tensor], Tensor | None]

_MIN_MEASURED = 20  # examples. On fewer, each token's own component swallows its context
_MAX_MEASURED = 1000
_MAX_READ = 10_000
_ANY_TEXTS = (Example("", ""), Example("a", "a"))  # whichever a model can read shows its heads


def intervene(
    model: ModelSteps,
    interventions: Iterable[Any],
    examples: Sequence[Example] | None = None,
    components: Components | str | Path | None = None,
    fallback: Sequence[Example] = (),
) -> tuple[Predictor, ModelInfo]:
    """Return the predictor and the description of a model under interventions.

    Args:
        model: The unedited model.
        interventions: Texts and functions, or lists of them.
        examples: What to measure the heads on. By default that is the model's own examples.
        components: Measurements to use in place of any examples.
        fallback: What to measure on if the model has too few of its own.
    """
    traceable = require_attention(model)
    predictor = model.predictor
    assert isinstance(predictor, Editable)
    edits = [edit if callable(edit) else Intervention.parse(edit) for edit in _flattened(interventions)]
    if not edits:
        raise SeqlensError('intervene needs an intervention, such as "remove cross.0.1".')
    members = predictor.members()
    note_ensemble(traceable, "Each gets the change, though a report shows only the heads of the first.")
    if components is not None:
        if examples is not None:
            raise SeqlensError("Give `data` or `components`, and not both.")
        if len(members) > 1:
            raise SeqlensError("Each network of an ensemble has components of its own. Give `data` in their place.")
        if not isinstance(components, Components):
            components = Components.load(components)
    if examples is None and any(isinstance(edit, Intervention) for edit in edits):
        examples = model.own_examples(_MIN_MEASURED, _MAX_READ)
        if len(examples) < _MIN_MEASURED:
            examples = [*fallback, *examples]

    hooks = [_hooks_of(member, edits, examples or (), components, model.prefix) for member in members]
    names = (*model.info.interventions, *(getattr(edit, "__name__", None) or str(edit) for edit in edits))
    info = replace(
        model.info,
        facts=model.info.facts | {"Interventions": "; ".join(names)},
        interventions=names,
        record=None,
        snapshots={},
        save=None,
    )
    return predictor.edited(hooks), info


def _flattened(interventions: Iterable[Any]) -> list[Any]:
    edits: list[Any] = []
    for item in interventions:
        if isinstance(item, Iterable) and not isinstance(item, str):
            edits += item
        else:
            edits.append(item)
    return edits


def _hooks_of(
    member: Traceable,
    edits: Sequence[Intervention | UserHook],
    examples: Sequence[Example],
    components: Components | None,
    prefix: str,
) -> Hooks:
    """Check the edits against one network, measure it if they need that, and chain their hooks in order."""
    written = [edit for edit in edits if isinstance(edit, Intervention)]
    if written:
        components = _components_for(written, member, examples, components, prefix)

    hooks = []
    for edit in edits:
        if not isinstance(edit, Intervention):
            hooks.append(Hooks(_checked(edit), sites=member.sites))
            continue
        assert components is not None
        heads = edit.heads(components.tags)
        if not heads:
            raise SeqlensError(f'"{edit}" changes nothing, since no head of this model has that label.')
        hooks.append(intervention_hooks(edit, heads, components.fits, components.mean_outputs))
    return reduce(Hooks.then, hooks, NO_HOOKS)


def _components_for(
    edits: Sequence[Intervention],
    member: Traceable,
    examples: Sequence[Example],
    given: Components | None,
    prefix: str,
) -> Components:
    """Check the edits against a network's heads, and return the components that they need."""
    trace = first_trace(member, [*examples, *_ANY_TEXTS])
    if trace is not None:
        layers = heads_of(trace)
        if given is not None:
            given.check(layers)
        is_bilinear = {head: layer.attention.bilinear for head, layer in layers.items()}
    elif given is not None:  # a model of sound or pictures cannot run without a file
        is_bilinear = dict.fromkeys(given.tags, True)
    else:
        raise SeqlensError(
            f"The model's heads are found by running it. {_give_examples('an example that it can read')}"
        )
    for edit in edits:
        edit.check(is_bilinear)

    if given is not None:
        return given
    if any(edit.needs_measurements for edit in edits):
        return _measure(member, examples, prefix, edits)
    return Components({}, {}, {head: [] for head in is_bilinear})


def _measure(member: Traceable, examples: Sequence[Example], prefix: str, edits: Sequence[Intervention]) -> Components:
    sample = sample_with_targets(member, examples, _MAX_MEASURED)
    if len(sample) < _MIN_MEASURED:
        raise SeqlensError(
            f"This intervention needs the heads to be measured, and there are only {len(sample)} distinct examples. "
            + _give_examples(f"at least {_MIN_MEASURED}")
        )
    log.info("Measuring the heads on %d examples.", len(sample))
    measurements = measure_with_roles(member, sample, ExplainOptions(sites=SITES, prefix=prefix))
    unfitted = measurements.unfitted
    for edit in edits:
        if leaves_context(edit, edit.heads(measurements.tags), unfitted):
            log.warning(
                '"%s" leaves context in place at rare tokens, and here these heads often look at those. %s',
                edit,
                _give_examples("more examples"),
            )
    return Components.of(measurements)


def _give_examples(how_many: str) -> str:
    return by_interface(f"Give {how_many} in the input.", f"Give {how_many} as `data` to `model.intervene`.")


def _checked(function: UserHook) -> Callable[[HookPoint, Tensor], Tensor]:
    """Make a hook of a user's function, which may edit its tensor in place, and must keep its shape."""

    def hook(point: HookPoint, tensor: Tensor) -> Tensor:
        own = tensor.clone()  # the model may keep the original, as a decoder does its keys
        result = function(point, own)
        if result is None:
            return own
        if not isinstance(result, Tensor) or result.shape != tensor.shape:
            returned = list(result.shape) if isinstance(result, Tensor) else f"a {type(result).__name__}"
            raise SeqlensError(
                f"The intervention's function was given the {point.name} of {point.site}.{point.layer} as a tensor "
                f"{list(tensor.shape)}, and returned {returned}. Return a tensor of that shape, or None."
            )
        return result.to(tensor)

    return hook
