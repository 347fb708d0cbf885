// The outputs that the search finished, from the best to the worst.
function showCandidates({ candidates, isGiven }) {
  one("#candidates").hidden = isGiven || !candidates.length;
  const isLabel = model.targetUnits === "labels";
  const hasBars = candidates.length > 1 && !model.isPhraseBased;
  const probabilities = candidates.map(({ logProb }) => (logProb === null ? 0 : Math.exp(logProb)));
  const likeliest = largest(probabilities) || 1;
  const rows = candidates.map((candidate, rank) => {
    const number = model.isPhraseBased ? signed(candidate.score ?? 0) : chance(candidate.logProb);
    const bar = hasBars ? track([probabilities[rank] / likeliest]) : [];
    const odds = html("div", {}, html("span", {}, number), bar);
    const spans = isLabel ? candidate.spans.map(([text]) => [text, false]) : candidate.spans;
    const text = html("td", { class: "text" }, html("bdi", {}, marked(spans)));
    return html("tr", {}, html("td", {}, rank + 1), html("td", { class: "odds" }, odds), text);
  });
  const names = ["Rank", model.isPhraseBased ? "Score" : "Probability", "Output"];
  const titles = html("tr", {}, names.map((name) => html("th", {}, name)));
  one("#candidate-list").replaceChildren(html("table", { class: "list" }, titles, rows));

  const isOutOfOrder = !model.isPhraseBased && probabilities.some((value, rank) => value > probabilities[rank - 1]);
  one("#candidates-note").textContent = joined(
    candidates.length === 1 && "The search kept no other output.",
    candidates.length > 1 && !isLabel && "Marks show what differs from the first.",
    hasBars && "Bars are relative to the likeliest.",
    isOutOfOrder && "The ranking also counts length, and any stored words, so a likelier output can rank lower.",
  );
}
