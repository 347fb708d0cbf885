// The outputs that the search finished, from the best to the worst.
function showCandidates({ candidates, isGiven }) {
  one("#candidates").hidden = isGiven || !candidates.length;
  const probabilities = candidates.map(({ logProb }) => (logProb === null ? 0 : Math.exp(logProb)));
  const likeliest = largest(probabilities) || 1;
  const number = (candidate, rank) =>
    model.isPhraseBased
      ? [signed(candidate.score ?? 0)]
      : [chance(candidate.logProb), track([probabilities[rank] / likeliest])];
  const rows = candidates.map((candidate, rank) =>
    html(
      "tr",
      {},
      html("td", {}, rank + 1),
      html("td", { class: "text" }, html("bdi", {}, marked(candidate.spans))),
      html("td", { class: "number" }, number(candidate, rank)),
    ),
  );
  const titles = html(
    "tr",
    {},
    html("th", {}, html("span", { class: "unseen" }, "Rank")),
    html("th", {}, "Output"),
    html("th", { class: "number" }, model.isPhraseBased ? "Score" : "Probability"),
  );
  one("#candidate-list").replaceChildren(html("table", { class: "list" }, titles, rows));

  const isOutOfOrder = !model.isPhraseBased && probabilities.some((value, rank) => value > probabilities[rank - 1]);
  one("#candidates-note").textContent = joined(
    candidates.length > 1 ? "Marks show what differs from the first." : "The search found no other output.",
    candidates.length > 1 && !model.isPhraseBased && "Bars are relative to the likeliest.",
    isOutOfOrder && "The ranking also counts length, and any stored words, so a likelier output can rank lower.",
  );
}
