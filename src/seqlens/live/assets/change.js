// What the knock-outs did to the output.
const LEAST_FACTOR = 1.05; // a smaller change is not told

function trendOf(before, after) {
  if (chance(before) !== chance(after)) return `goes from ${chance(before)} to ${chance(after)}`;
  // A tiny probability is shown as a power of ten, which can hide a large change.
  const factor = Math.exp(Math.abs(after - before));
  if (factor < LEAST_FACTOR) return `stays at ${chance(before)}`;
  return `${after > before ? "rises" : "falls"} by a factor of ${factor.toFixed(1)}, from about ${chance(before)}`;
}

function changeHeadline({ removed, change, isGiven, ownText }) {
  const output = ownText === null ? "the output" : "the model’s own output";
  const without = `Without ${removed.length <= 3 ? removed.join(", ") : `these ${removed.length} heads`}`;
  if (!change.isSame) return `${without}, ${output} changes.`;
  const trend = trendOf(...change.logProbs);
  if (isGiven) return `${without}, the probability of the text ${trend}.`;
  return `${without}, ${output} is the same. Its probability ${trend}.`;
}

function showChange(view) {
  const { change } = view;
  one("#change").hidden = !change;
  if (!change) return;
  const parts = [html("p", {}, changeHeadline(view))];
  if (!change.isSame) {
    const row = (title, spans, kind) => [
      html("dt", { class: "small" }, title),
      html("dd", { dir: "auto" }, marked(spans, kind)),
    ];
    parts.push(html("dl", {}, row("Before", change.before, ""), row("Now", change.after, "wrong")));
  }
  if (view.confidence !== null) parts.push(note("The confidence is meant for the whole model, so trust it less now."));
  if (change.wasRemembered) parts.push(note("The first answer was remembered, and a knock-out turns remembering off."));
  one("#change-text").replaceChildren(...parts);
}

// It stands beside the output, where it is seen even if a knock-out leaves nothing else to show.
function showKnockedOut(removed) {
  one("#knocked").hidden = !removed.length;
  one("#knocked span").textContent = `${counted(removed.length, "head")} knocked out`;
}
