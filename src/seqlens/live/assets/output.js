// The output, its confidence, and what a reader should know about it.
const SPEAKING_DELAY_MS = 700;
let speaking;

// A screen reader is told only once the typing pauses.
function speak(text) {
  clearTimeout(speaking);
  speaking = setTimeout(() => (one("#spoken").textContent = text), SPEAKING_DELAY_MS);
}

// Either `waiting` or `error` says why there is none.
function showNoOutput({ waiting = "", error = "", canRetry = false }) {
  for (const part of all("#output, #confidence, #notes")) part.replaceChildren();
  one("#warnings").hidden = true;
  one("#details").hidden = true;
  one("#waiting").textContent = waiting;
  one("#error").hidden = !error;
  one("#error p").textContent = error;
  one("#retry").hidden = !canRetry;
  speak("");
}

function showOutput(view) {
  one("#waiting").textContent = "";
  one("#error").hidden = true;
  one("#output-title").textContent = view.isGiven ? "Given text" : model.targetUnits === "labels" ? "Label" : "Output";
  // A mark for what is left out would look like a part of the output.
  const changes = view.ownText === null ? view.change?.after?.filter(([text]) => text) : null;
  const spans = changes ?? [[view.text, false]];
  one("#output").replaceChildren(...marked(spans, "wrong"));
  one("#confidence").replaceChildren(...confidenceOf(view));
  one("#warnings").hidden = !view.warnings.length;
  one("#warnings").replaceChildren(...view.warnings.map((warning) => html("li", {}, warning)));
  one("#notes").replaceChildren(...notesOf(view).map((parts) => html("li", {}, parts)));

  const confidence = view.confidence !== null && `Confidence ${percent(view.confidence)}.`;
  speak(joined(view.change && changeHeadline(view), `Output: ${view.text}.`, confidence, ...view.warnings));
}

function confidenceOf(view) {
  if (view.confidence === null) return [];
  const meaning = joined(
    model.measure === "chrf"
      ? "Its expected overlap with a right answer (chrF)."
      : "The chance that the whole output is right.",
    !model.isCalibrated && "It is a rough guide, since it was not calibrated for this model.",
  );
  const value = html("b", {}, percent(view.confidence));
  return [html("p", { class: "gauge" }, "Confidence", track([view.confidence]), value), note(meaning)];
}

function notesOf(view) {
  const notes = [];
  if (data.saved?.under.length) notes.push([`The model runs under “${data.saved.under.join("”, “")}”.`]);
  if (view.isGiven) notes.push(["The model was led along this text, and did not search."]);
  if (view.isRemembered) notes.push(["The model remembers this answer from its training data."]);
  if (view.ownText !== null) {
    notes.push([
      "A rule changed this output: a lexicon, a glossary, splitting into sentences, or keeping numbers and names. ",
      "On its own the model writes “",
      html("b", {}, html("bdi", {}, view.ownText)),
      "”, and all that follows is about that.",
    ]);
  }
  return notes;
}
