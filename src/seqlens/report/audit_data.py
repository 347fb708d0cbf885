"""What an audit found, as the rows of its table, the sentences that open its page, and the entries on that page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import PurePath
from typing import Any

from seqlens.auditing.suspects import Reason, Suspect
from seqlens.core.sections import Finding
from seqlens.core.wording import counted
from seqlens.data.readers import Columns, input_parts
from seqlens.report.format import listed, quoted
from seqlens.report.outcomes import Spans, marked_differences

_LIKELY = 0.5  # a score
_MAX_SHOWN = 1000
_MIN_RUN = 5  # shifted rows
_MAX_GAP = 10  # lines between two shifted rows of one run
_RUNS_NAMED = 3
_DIGITS = 4


@dataclass(frozen=True)
class AuditData:
    """The result of an audit.

    Attributes:
        name: What messages call the data.
        unit: What a row's number counts: "line" or "item".
        columns: The columns that were read.
        rows: The number of pairs that were judged.
        suspects: From the most suspect down.
        by_words: Whether a target and its suggestion are compared word by word, and not by characters.
    """

    name: str
    unit: str
    columns: Columns
    rows: int
    suspects: Sequence[Suspect]
    by_words: bool

    @property
    def title(self) -> str:
        """The name of the data without any folder, which is private to the user."""
        return " and ".join(PurePath(name).name for name in self.name.split(" and "))

    @property
    def other_parts(self) -> list[str]:
        """The names of an input's parts beside its source."""
        return [part for part in input_parts(self.columns) if part != "source"]

    @property
    def shown(self) -> Sequence[Suspect]:
        return self.suspects[:_MAX_SHOWN]

    @property
    def shown_reasons(self) -> list[tuple[Reason, int]]:
        return Counter(suspect.reason for suspect in self.shown).most_common()

    def table(self) -> list[dict[str, Any]]:
        return [
            {
                "line": suspect.example.line,
                "source": suspect.example.source,
                "target": suspect.example.target,
                "suggestion": suspect.suggestion,
                "reason": str(suspect.reason),
                "score": round(suspect.score, _DIGITS),
                **{part: getattr(suspect.example, part) for part in self.other_parts},
            }
            for suspect in self.suspects
        ]

    def script_data(self) -> dict[str, Any]:
        """Return what the page's script needs. Under `key` the browser keeps the decisions on just these rows."""
        rows = self.table()[:_MAX_SHOWN]
        return {"key": f"seqlens-audit-{sha256(ascii(rows).encode()).hexdigest()}", "rows": rows}

    def marked(self, suspect: Suspect) -> tuple[Spans, Spans]:
        """Return the target and the suggestion. Where they are alike but for a little, that is marked."""
        texts = (suspect.example.target or "", suspect.suggestion)
        if suspect.reason not in (Reason.ODD_TOKEN, Reason.CONFLICT):
            return [(texts[0], False)], [(texts[1], False)]
        split = str.split if self.by_words else list
        return marked_differences(texts[0], texts[1], split(texts[0]), split(texts[1]))

    def explain(self, suspect: Suspect) -> str:
        """Say in a sentence why a row is suspect."""
        other = f"{self.unit} {suspect.other.line}" if suspect.other else ""
        odd_token = "Something is missing at the end."
        if suspect.odd_unit:
            odd_token = f"{quoted(suspect.odd_unit)} is unlikely there."
        return {
            Reason.SWAPPED: "The source looks like a target, and the target like a source.",
            Reason.SHIFTED: f"The target fits the source of {other}.",
            Reason.UNRELATED: "The target has little to do with the source.",
            Reason.ODD_TOKEN: odd_token,
            Reason.CONFLICT: f"The same input has another target at {other}.",
            Reason.COPY: "The target only repeats the source.",
        }[suspect.reason]


def audit_findings(data: AuditData) -> list[Finding]:
    """Return how many rows are likely wrong and how, and where whole runs of them are shifted."""
    likely = [suspect for suspect in data.suspects if suspect.score >= _LIKELY]
    pairs = counted(data.rows, "pair")
    if not likely:
        detail = f"The {len(data.suspects):,} that fit least well are listed all the same."
        return [Finding(f"None of the {pairs} is likely to be wrong.", detail)]
    reasons = Counter(suspect.reason for suspect in likely).most_common()
    verb = "is" if len(likely) == 1 else "are"
    findings = [
        Finding(
            f"{len(likely):,} of the {pairs} {verb} likely to be wrong.",
            f"By reason: {listed([f'{reason} ({times:,})' for reason, times in reasons])}.",
        )
    ]
    for run in _shifted_runs(likely)[:_RUNS_NAMED]:
        headline = f"The targets are out of step from {data.unit} {run[0]} to {run[-1]}."
        findings.append(Finding(headline, f"Look for a missing or an extra row near {data.unit} {run[0]}."))
    return findings


def _shifted_runs(suspects: Sequence[Suspect]) -> list[list[int]]:
    """Return the lines of each stretch that is mostly shifted rows, the longest first."""
    runs: list[list[int]] = []
    for line in sorted(suspect.example.line for suspect in suspects if suspect.reason is Reason.SHIFTED):
        if not runs or line - runs[-1][-1] > _MAX_GAP:
            runs.append([])
        runs[-1].append(line)
    dense = [run for run in runs if len(run) >= max(_MIN_RUN, (run[-1] - run[0]) / 2)]
    return sorted(dense, key=len, reverse=True)
