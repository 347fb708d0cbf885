"""The findings and tables on why one output left the expected one."""

import math

from seqlens.core.examples import ForcedOutput
from seqlens.core.option_names import option
from seqlens.core.sections import Block, Finding, Partial, Section, Table
from seqlens.report.diagnosis_data import DiagnosisData
from seqlens.report.format import listed, percent, quoted, source_text, visible

_SHOWN_RIVALS = 3
_TOKENS_BEFORE = 6  # that a finding quotes
_MAX_STATED_LOG_RATIO = math.log(1e6)


def diagnosis_findings(data: DiagnosisData) -> list[Finding]:
    """Say where the expected output loses, what is to blame, and what training showed for this input."""
    if data.fault is None:
        return [Finding("The output is the expected one.", f"Its confidence is {data.prediction.confidence:.2f}.")]
    findings = [_losing_step(data), _blame(data), _unknown_input(data), _same_input(data)]
    return [finding for finding in findings if finding is not None]


def diagnosis_sections(data: DiagnosisData) -> list[Section]:
    """Return the sections on the attention, on the steps and on the training pairs."""
    outputs = [("Its output", data.prediction.text, data.output_map)]
    if data.fault is not None:
        outputs.append(("The expected one", data.example.target or "", data.expected_map))
    example = {
        "source": source_text(data.example.source, data.source_units),
        "input": data.example,
        "reference": data.example.target,
        "outputs": outputs,
    }
    maps = Partial("comparison_examples.html.j2", [example], ["comparison.css"])
    lead = (
        "A row is an output token and a column a source token. The shade is the mean weight of the top layer’s heads."
    )
    sections = [Section("Attention", "Where it looks", lead if data.expected_map else "", [maps])]
    if data.along_expected is not None:
        lead = "At each step the model has been fed the expected tokens so far."
        sections.append(Section("Steps", "Along the expected output", lead, [_steps_table(data, data.along_expected)]))
    blocks: list[Block] = []
    if data.neighbours.pairs:
        blocks.append(_neighbours_table(data))
    return [*sections, Section("Pairs", "What training showed", data.neighbours.note, blocks)]


def _losing_step(data: DiagnosisData) -> Finding | None:
    if data.losing is None or data.along_expected is None or data.fault == "memory":
        return None
    steps = data.along_expected.steps
    step = steps[data.losing]
    place = "at its first token"
    if data.losing:
        before = [visible(earlier.token) for earlier in steps[: data.losing][-_TOKENS_BEFORE:]]
        place = f"at token {data.losing + 1}, after “{' '.join(before)}”"
    wanted = f"{quoted(step.token)} has {percent(step.probability)} there"
    if step.rank == 1:
        return Finding(f"The outputs part {place}.", f"{wanted}, and leads. The other output gains later on.")
    rivals = [f"{quoted(token)} has {percent(chance)}" for token, chance in step.rivals if chance > step.probability]
    return Finding(f"The expected output loses {place}.", f"{wanted}, while {listed(rivals[:_SHOWN_RIVALS])}.")


def _blame(data: DiagnosisData) -> Finding:
    if data.fault == "memory":
        return Finding(
            "The answer is remembered.", "It is this input’s commonest target in training, and overrules the network."
        )
    if data.fault == "vocabulary":
        tokens = listed([quoted(token) for token in data.unwritable])
        return Finding(
            "The model cannot write the expected output.",
            f"Its vocabulary lacks {tokens}. Train it on pairs that show those.",
        )

    beam = option("beam", data.wide_beam)
    place = f"A search with {beam} does not find it."
    if data.rank == 1:
        place = f"A search with {beam} puts it first."
    elif data.rank is not None:
        place = f"A search with {beam} puts it in place {data.rank}."
    if data.fault == "search":
        return Finding(
            "The search is at fault.", f"The model scores the expected output above the one that was found. {place}"
        )
    if data.along_expected is None:
        return Finding("The model is at fault.", f"It scores other outputs higher, or cannot form this one. {place}")
    return Finding(
        "The model is at fault.",
        f"{_preference(data, data.along_expected)}, so a better search would not help. {place}",
    )


def _preference(data: DiagnosisData, along_expected: ForcedOutput) -> str:
    log_ratio = data.prediction.candidates[0].log_prob - along_expected.log_prob
    if log_ratio <= 0:
        return "The expected output is likelier, but the length penalty or the word list ranks it lower"
    if log_ratio > _MAX_STATED_LOG_RATIO:
        return "It finds its own output over a million times as likely"
    return f"It finds its own output {math.exp(log_ratio):,.1f} times as likely"


def _unknown_input(data: DiagnosisData) -> Finding | None:
    unknown = list(dict.fromkeys(data.prediction.unknown))
    if not unknown:
        return None
    return Finding("It cannot read all of the input.", f"Training never showed {listed(list(map(quoted, unknown)))}.")


def _same_input(data: DiagnosisData) -> Finding | None:
    same = [pair for pair, _ in data.neighbours.pairs if pair.input == data.example.input]
    if not same:
        return None
    other = [pair for pair in same if pair.target != data.example.target]
    if other:
        return Finding(
            "Training has this input with another target.", f"Line {other[0].line:,} gives “{other[0].target}”."
        )
    return Finding("Training has this very pair.", f"It is on line {same[0].line:,}, and the model has not learned it.")


def _steps_table(data: DiagnosisData, along_expected: ForcedOutput) -> Table:
    rows = []
    for index, step in enumerate(along_expected.steps):
        rivals = ", ".join(f"{visible(token)} {percent(chance)}" for token, chance in step.rivals[:_SHOWN_RIVALS])
        looks_at = ""
        if len(data.attended) == len(along_expected.steps):
            looks_at = visible(data.attended[index])
        mark = " ←" if index == data.losing else ""
        rows.append([f"{index + 1}{mark}", visible(step.token), percent(step.probability), looks_at, rivals])
    columns = ["Step", "Expected", "Its chance", "Looks at", "Other likely tokens"]
    return Table("The expected tokens and their rivals", columns, rows, text_columns=len(columns), wide=True)


def _neighbours_table(data: DiagnosisData) -> Table:
    rows = []
    for pair, similarity in data.neighbours.pairs:
        given = " · ".join(filter(None, [pair.source, pair.second_source, pair.features]))
        rows.append([f"{pair.line:,}", given, pair.target or "∅", percent(similarity)])
    columns = ["Line", "Source", "Target", "Alike"]
    return Table("The training pairs most like this input", columns, rows, text_columns=3, wide=True)
