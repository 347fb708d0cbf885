"""The `seqlens train` command, which trains a model. The work is done in `workflows/train/`."""

import time

from seqlens.cli.flags import (
    DataPaths,
    Device,
    KeyValues,
    Paths,
    Prefix,
    ReadFlags,
    SourceLanguage,
    Switch,
    TargetLanguage,
)
from seqlens.cli.output import score_line, score_notes
from seqlens.data.readers import ReadOptions


def train(
    data: DataPaths,
    /,
    *,
    out: str,
    valid: Paths = None,
    preset: str = "auto",
    config: str | None = None,
    settings: KeyValues = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    resume: Switch = False,
    overwrite: Switch = False,
    init: str | None = None,
    lora: int | None = None,
    ensemble: int | None = None,
    also: Paths = None,
    wordlist: str | None = None,
    snapshots: int | None = None,
    report: bool = True,
    tensorboard: Switch = False,
    device: Device = "auto",
    prefix: Prefix = None,
    source_language: SourceLanguage = None,
    target_language: TargetLanguage = None,
    reading: ReadFlags = ReadOptions(),
) -> None:
    """Train a model on pairs, print its validation score and write its report.

    Parameters
    ----------
    data
        One table, or two files that are parallel by line.
    out
        The model folder to write.
    valid
        Validation data, as one table or two files. Without it some pairs are held out.
    preset
        A named configuration; seqlens presets lists them.
    config
        A TOML file of options, which override the preset.
    settings
        KEY=VALUE, such as model.dropout=0.2, which overrides the file. May be repeated.
    minutes
        Wall time for the whole command. With no budget, training stops when validation stops improving.
    steps
        A budget in steps.
    epochs
        A budget in passes over the data.
    seed
        The same seed and steps give the same model.
    resume
        Go on from the last checkpoint in the folder.
    overwrite
        Replace the model in the folder.
    init
        A model to fine-tune: a folder of seqlens, or a Hugging Face name or folder.
    lora
        For a Hugging Face model, the rank of LoRA, or 0 to train it in full. By default this is chosen for you.
    ensemble
        Train this many networks within the minutes, and save them as one model.
    also
        Related pairs to learn from too, such as those of a sister language.
    wordlist
        Known good outputs, or plain text in the target language. It is stored with the model.
    snapshots
        Keep the weights at this many moments. The report then charts each head during training.
    report
        Write report/report.html at the end.
    tensorboard
        Log the run to the folder's tensorboard/.
    """
    started = time.monotonic()  # --minutes includes the seconds that importing torch takes
    from seqlens.workflows.train.main import train as train_model

    model = train_model(
        data,
        out=out,
        valid=valid,
        preset=preset,
        config=config,
        settings=settings or (),
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        seed=seed,
        resume=resume,
        overwrite=overwrite,
        init=init,
        report=report,
        tensorboard=tensorboard,
        device=device,
        prefix=prefix,
        reading=reading,
        started=started,
        ensemble=ensemble,
        also=also,
        wordlist=wordlist,
        snapshots=snapshots,
        lora=lora,
        source_language=source_language,
        target_language=target_language,
    )
    if model.validation is None:  # under torchrun, only the main process has scores to print
        return
    if "before" in model.validation:
        print(f"Before:     {score_line(model.validation['before'])}")
    print(f"Validation: {score_line(model.validation)}")
    for scores in model.validation.get("by_file", ()):
        print(f"  {scores['file']}, {scores['examples']:,} inputs: {score_line(scores)}")
    for note in score_notes(model.validation):
        print(note)
    print(f"Model: {model.path}")
    if report:
        print(f"Report: {model.report}")
