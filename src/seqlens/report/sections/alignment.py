"""The report's sections on the heads that link words, and on those that give the times of spoken words."""

from seqlens.analysis.heads.head import Head, timing_heads
from seqlens.analysis.heads.word_pairs import Step
from seqlens.core.sections import Finding, Section, Table
from seqlens.core.wording import counted
from seqlens.report.content import HeadAnalysis
from seqlens.report.format import head_name, percent, quoted

_STEP_NAMES = {"writing": "As it writes a word", "reading": "As it reads the word back"}
_QUOTED_PAIRS = 2


def alignment_sections(analysis: HeadAnalysis | None) -> list[Section]:
    """Return the sections on word alignment and on timing, each only if the model has heads for it."""
    if analysis is None:
        return []
    sections = []
    if analysis.aligners:
        sections.append(_word_links_section(analysis))
    heads = timing_heads(analysis.measurements.heads)
    if heads:
        sections.append(_timing_section(heads))
    return sections


def _word_links_section(analysis: HeadAnalysis) -> Section:
    rows = []
    entries = []
    for aligner in analysis.aligners:
        head = analysis.by_id[aligner.head]
        rows.append([head_name(head).capitalize(), _STEP_NAMES[aligner.step], head.label or "", f"{aligner.score:.3f}"])
        entries.append({**aligner.head._asdict(), "step": aligner.step, "score": aligner.score})

    best = analysis.aligners[0]
    lead = (
        "No gold links were used. A head scores for each target word that it joins, one to one, to a source word that "
        "is spelled alike or that meets it in other pairs too. “seqlens align --model” averages the heads found so."
    )
    return Section(
        "Alignment",
        "Which heads link words",
        lead,
        blocks=[Table("The best heads", ["Head", "Step", "Label", "Score"], rows, text_columns=3, wide=True)],
        findings=[_best_aligner_finding(analysis.by_id[best.head], best.step)],
        summary={"word_alignment_heads": entries},
    )


def _best_aligner_finding(head: Head, step: Step) -> Finding:
    sentences = []
    if step == "reading":
        sentences.append("It does so one step late, when the decoder reads the word back.")
    pairs = [pair for pair in head.word_pairs.pairs if pair.query.isalpha() and pair.key.isalpha()]
    if pairs and head.word_pairs.step == step:
        links = ", ".join(f"{quoted(pair.query)} to {quoted(pair.key)}" for pair in pairs[:_QUOTED_PAIRS])
        sentences.append(f"Typically {links}.")
    if not sentences:
        sentences.append("It does so as it writes them.")
    return Finding(f"{head_name(head).capitalize()} links words best.", " ".join(sentences))


def _timing_section(heads: list[Head]) -> Section:
    ranked = sorted(heads, key=lambda head: -(head.patterns.in_order or 0))
    rows = [
        [head_name(head).capitalize(), percent(head.patterns.in_order or 0), percent(head.patterns.on_padding or 0)]
        for head in ranked
    ]
    alignment_heads = [[head.layer, head.head] for head in heads]
    table = Table(
        "Heads that follow the sound",
        ["Head", "Weight in order", "Weight on the padding"],
        rows,
        note=f"To use them: model.generation_config.alignment_heads = {alignment_heads}",
        wide=True,
    )

    steadiest = ranked[0]
    in_order = percent(steadiest.patterns.in_order or 0)
    finding = Finding(
        f"{counted(len(heads), 'head')} can give the times of words.",
        f"The steadiest, {head_name(steadiest)}, keeps {in_order} of its weight in the order of the tokens.",
    )
    lead = (
        "A head follows the sound if the frames can be cut into consecutive stretches, one for each token, that hold "
        "most of its weight. These heads, of the decoder’s upper half, do so at least half as well as the best."
    )
    return Section(
        "Timing",
        "Which heads give word times",
        lead,
        blocks=[table],
        findings=[finding],
        summary={"alignment_heads": alignment_heads},
    )
