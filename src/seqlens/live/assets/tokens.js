// Each token of the output with its probability, and how much of that came from copying.
function tokenItem({ probability, copied }, label) {
  const share = probability ?? 0;
  const parts = [html("bdi", {}, label)];
  if (copied === null) return html("li", {}, parts, track([share]), html("small", {}, percent(share)));
  const origin = `${percent(copied)} copied`;
  return html(
    "li",
    { class: copied > 0.5 ? "copied" : "generated", title: origin },
    parts,
    track([share * copied, "copied"], [share * (1 - copied), "generated"]),
    html("small", {}, percent(share), html("span", { class: "unseen" }, `, ${origin}`)),
  );
}

function showTokens({ tokens }) {
  // A classifier's one token is its first candidate.
  one("#tokens").hidden = !tokens.length || (model.targetUnits === "labels" && tokens.length === 1);
  const copies = tokens.some(({ copied }) => copied !== null);
  const mostlyCopied = tokens.filter(({ copied }) => copied > 0.5).length;
  one("#copy-legend").hidden = !copies;
  const write = pieceWriter(tokens.map(({ label }) => label));
  const labels = tokens.map(({ label }, index) => write(label, index === 0));
  one("#token-list").dir = directionOf(labels.join(""));
  one("#token-list").replaceChildren(...tokens.map((token, index) => tokenItem(token, labels[index])));
  one("#tokens-note").textContent = joined(
    model.isPhraseBased
      ? "Each token has the probability of its phrase in the phrase table."
      : "Each bar is the token’s probability, given the tokens before it.",
    copies && "Its colours are the parts that came from copying the input and from generating.",
    copies && `Mostly copied: ${mostlyCopied} of ${counted(tokens.length, "token")}.`,
    joinNote(labels),
  );
}

// `dir="auto"` would pass over the tokens, since each is isolated.
function directionOf(text) {
  return html("span", { dir: "auto" }, text).matches(":dir(rtl)") ? "rtl" : "ltr";
}
