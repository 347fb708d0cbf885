"""Settling what a run will train: anew, from another model, or from where it stopped."""

from dataclasses import replace

from seqlens.core.device import useful_flops
from seqlens.core.errors import SeqlensError
from seqlens.core.log import log
from seqlens.data.readers import Columns
from seqlens.data.splits import DataSplits, Profile
from seqlens.data.tokens import Tokenizers
from seqlens.presets import auto
from seqlens.training.config import BUDGET_KEYS
from seqlens.training.distributed import Distributed
from seqlens.training.updater import compute_type
from seqlens.workflows.config import Config, Table, changed_keys, combine, resolve
from seqlens.workflows.folder.layout import ModelFolder, ModelSpec
from seqlens.workflows.train.initialize import inheriting
from seqlens.workflows.train.options import Request

_FREE_ON_RESUME = {f"training.{key}" for key in (*BUDGET_KEYS, "patience", "checkpoint_seconds")}
_NOT_INHERITED = dict.fromkeys((*BUDGET_KEYS, "source_vectors", "target_vectors")) | {"restarts": 1}
_FINE_TUNING_RATE_SHARE = 1 / 3
_FILE_ENDINGS = {
    "image-captioner": (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff"),
    "video-captioner": (".mp4", ".avi", ".mov", ".mkv", ".webm", ".npy"),
}


def plan_new(
    request: Request, data: DataSplits, columns: Columns, distributed: Distributed, pretrained: ModelSpec | None = None
) -> ModelSpec:
    """A network that was `pretrained` on text alone gives the source's tokens and the encoder."""
    automatic = _automatic(request, data, distributed)
    if "output" in automatic["model"] and (pretrained or not request.fits(automatic)):
        del automatic["model"]["output"]  # copying yields to a choice of the user's that rules it out
    if request.own_target or request.alone("model", automatic).model.output.copies:
        automatic["tokens"]["source"] = automatic["tokens"]["target"]
    config = request.over(automatic) if pretrained is None else inheriting(request, automatic, pretrained.config)
    _warn_of_likely_mistakes(request, config, data)
    check_data(config, data)
    inherited = pretrained.tokenizers.source if pretrained else None
    tokenizers = Tokenizers.fit(
        config.tokens, data.sample, data, config.joint_vocabulary, config.model.output.copies, inherited
    )
    return ModelSpec(config, tokenizers, request.preset, columns, data.fingerprint, data.size)


def _warn_of_likely_mistakes(request: Request, config: Config, data: DataSplits) -> None:
    if request.sets("model", "attention") and not config.model.decoder.has_attention:
        log.warning("This decoder (%s) does not attend, so model.attention has no effect.", config.model.decoder.kind)
    for preset, endings in _FILE_ENDINGS.items() if config.tokens.source.units != "files" else ():
        if all(example.source.lower().endswith(endings) for example in data.sample):
            log.warning("The sources are read as text. For the files that they name, use --preset %s.", preset)


def check_data(config: Config, data: DataSplits, learned: str = "") -> None:
    """`learned` is what the source's tokens bring from another model."""
    if config.model.output.kind == "label" and config.tokens.target.units != "labels":
        raise SeqlensError("model.output=label writes one token, so it needs --set tokens.target=labels.")
    config.tokens.source.check(data.by_name(), learned)
    config.tokens.target.check({data.name: data})
    if config.model.encoder.needs_supports and not any(example.supports for example in data):
        raise SeqlensError(
            f"Supervised lookups learn from the supporting facts, and {data.name} has none. "
            "Add a column named supports, or set model.encoder.lookup=soft."
        )


def plan_fine_tuning(
    request: Request, data: DataSplits, columns: Columns, distributed: Distributed, base: ModelSpec
) -> ModelSpec:
    if columns.own_target != base.columns.own_target:
        raise SeqlensError("The --init model learned from pairs, so it cannot go on with one column of text.")
    if (columns.features is not None) != bool(base.tokenizers.features):
        had = "with" if base.tokenizers.features else "without"
        raise SeqlensError(f"The --init model was trained {had} features, so this data must be read {had} --features.")
    if columns.own_target and request.preset == "auto":
        log.info(
            "The model goes on with text alone. A --preset such as lstm or classifier would start from its encoder."
        )
    training = resolve(_automatic(request, data, distributed)).training
    # `auto` chooses for pairs of strings, so any other model keeps its own training.
    if request.preset == "auto" and _is_specialised(base):
        training = base.config.training.model_copy(update=_NOT_INHERITED)
    inherited = base.config.model_dump() | {"training": training.model_dump()}
    inherited["search"]["max_extra"] = None  # fitted anew, since these targets may be longer
    usual = replace(request, layer={}).alone("training", inherited).training.learning_rate
    gentler = {"training": {"learning_rate": usual * _FINE_TUNING_RATE_SHARE}}
    config = replace(request, layer=combine(gentler, request.layer)).over(inherited)
    for key in changed_keys(base.config, config):
        if key.startswith(("model.", "tokens.")) and key != "model.dropout":
            raise SeqlensError(
                f"--init keeps the model's network and tokens, so {key} cannot be changed. "
                "Leave out the --preset or the setting that changes it."
            )
    if config.training.source_vectors or config.training.target_vectors:
        raise SeqlensError("--init keeps the model's embeddings, so it takes no file of vectors.")
    check_data(config, data, base.tokenizers.source.segmenter.learned)
    preset = base.preset if request.preset == "auto" else request.preset
    return ModelSpec(config, base.tokenizers, preset, columns, data.fingerprint, data.size)


def plan_resumption(request: Request, data: DataSplits, folder: ModelFolder, saved: ModelSpec) -> ModelSpec:
    advice = "Resume with the same command, or start anew with --overwrite."
    if data.fingerprint != saved.fingerprint:
        raise SeqlensError(f"The data is not what {folder.path} was trained and validated on. {advice}")
    if request.preset not in ("auto", saved.preset):
        raise SeqlensError(f"{folder.path} was started with --preset {saved.preset}. {advice}")
    # Of several restarts, the one that was kept goes on with its own seed.
    kept = {"training": {"seed": saved.config.training.seed}} if saved.config.training.restarts > 1 else {}
    config = resolve(saved.config.model_dump(), request.layer, kept)
    if changed := [key for key in changed_keys(saved.config, config) if key not in _FREE_ON_RESUME]:
        raise SeqlensError(f"{folder.path} was started with another {changed[0]}. {advice}")
    return replace(saved, config=config)


def _is_specialised(spec: ModelSpec) -> bool:
    columns = spec.columns
    return columns.own_target or columns.files or spec.config.tokens.target.units == "labels"


def _automatic(request: Request, data: DataSplits, distributed: Distributed) -> Table:
    asked = request.alone("training", {"training": {"batch_tokens": auto.USUAL_BATCH}})
    flops = distributed.size * useful_flops(distributed.device, compute_type(asked.training, distributed.device))
    table = auto.choose(
        Profile.of(data.sample, data.size),
        asked.training,
        auto.Machine(distributed.device.type != "cpu", flops),
        request.own_target,
    )
    if request.preset != "auto":  # another preset describes its own network
        table["model"] = {"dropout": table["model"]["dropout"]}
    return table
