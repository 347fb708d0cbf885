"""Which heads link words, and which give the times of spoken words."""

from seqlens.analysis.heads.head import timing_heads
from seqlens.core.sections import Finding, Section, Table
from seqlens.report.content import HeadAnalysis
from seqlens.report.format import count, head_name, percent, quoted

_STEPS = {"writing": "as it writes a word", "reading": "as it reads the word back"}


def alignment_sections(study: HeadAnalysis | None) -> list[Section]:
    return [] if study is None else [section for section in (_word_links(study), _word_times(study)) if section]


def _word_links(study: HeadAnalysis) -> Section | None:
    if not study.aligners:
        return None
    heads = [study.by_id[aligner.head] for aligner in study.aligners]
    rows = [
        [head_name(head).capitalize(), _STEPS[aligner.step].capitalize(), head.label or "", f"{aligner.score:.3f}"]
        for head, aligner in zip(heads, study.aligners, strict=True)
    ]
    best, step = heads[0], study.aligners[0].step
    detail = "It does so one step late, when the decoder reads the word back." if step == "reading" else ""
    pairs = [pair for pair in best.word_pairs.pairs if pair.query.isalpha() and pair.key.isalpha()]
    if pairs and best.word_pairs.step == step:
        detail += f" Typically {', '.join(f'{quoted(pair.query)} to {quoted(pair.key)}' for pair in pairs[:2])}."
    return Section(
        "Alignment",
        "Which heads link words",
        "No gold links were used. A head scores for each target word that it joins, one to one, to a source word that "
        "is spelled alike or that meets it in other pairs too. “seqlens align --model” averages the heads found so.",
        [Table("The best heads", ["Head", "Step", "Label", "Score"], rows, text_columns=3, wide=True)],
        [
            Finding(
                f"{head_name(best).capitalize()} links words best.", detail.strip() or "It does so as it writes them."
            )
        ],
        {
            "word_alignment_heads": [
                {**each.head._asdict(), "step": each.step, "score": each.score} for each in study.aligners
            ]
        },
    )


def _word_times(study: HeadAnalysis) -> Section | None:
    if not (heads := timing_heads(study.measurements.heads)):
        return None
    ranked = sorted(heads, key=lambda head: -(head.patterns.in_order or 0))
    rows = [
        [
            head_name(head).capitalize(),
            *(percent(each or 0) for each in (head.patterns.in_order, head.patterns.on_padding)),
        ]
        for head in ranked
    ]
    pairs = [[head.layer, head.head] for head in heads]
    return Section(
        "Timing",
        "Which heads give word times",
        "A head follows the sound if the frames can be cut into consecutive stretches, one for each token, that hold "
        "most of its weight. These heads, of the decoder’s upper half, do so at least half as well as the best.",
        [
            Table(
                "Heads that follow the sound",
                ["Head", "Weight in order", "Weight on the padding"],
                rows,
                note=f"To use them: model.generation_config.alignment_heads = {pairs}",
                wide=True,
            )
        ],
        [
            Finding(
                f"{count(len(heads), 'head')} can give the times of words.",
                f"The steadiest, {head_name(ranked[0])}, keeps {rows[0][1]} of its weight in the order of the tokens.",
            )
        ],
        {"alignment_heads": pairs},
    )
