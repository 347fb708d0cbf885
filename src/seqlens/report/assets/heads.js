// One head's nine shares and its other measurements.
const COMPONENTS = ["temporal", "input", "delta"];
// A term belongs to the group of its more specific component, as in labels.py.
const GROUPS = ["position", "tokens", "context"];

function showHead(head, shareKind) {
  const name = head.name[0].toUpperCase() + head.name.slice(1);
  one("#head-name").textContent = data.heads.length > 1 ? name : "The nine shares";
  one("#share-table").replaceChildren(head[shareKind] ? shareTable(head[shareKind]) : note(head.note ?? "Not measured."));

  const measures = [
    ["Share of the position bias, a tenth term", shareKind === "shares" && head.bias_share ? head.bias_share : null],
    ["Steps where position alone finds the top token", head.agreement?.position],
    ["Steps where position and tokens find it", head.agreement?.position_and_tokens],
    ["Mean weight on the top token", head.attention.focus],
    ["Mean weight on the first source token", head.attention.on_first],
    ["Mean weight on the last source token", head.attention.on_last],
    ["Largest error of weights rebuilt from the terms", head.max_error, (error) => (error ? error.toExponential(0) : "0")],
  ];
  const row = ([label, value, format = percent]) => html("div", {}, html("dt", {}, label), html("dd", {}, format(value)));
  one("#head-measures").replaceChildren(...measures.filter(([, value]) => value != null).map(row));
}

function shareTable(shares) {
  const largest = Math.max(...Object.values(shares).flatMap(Object.values));
  const heading = (scope, side, component) => html("th", { scope }, side, html("b", {}, component));
  const cell = (row, column) => {
    const share = shares[COMPONENTS[row]][COMPONENTS[column]];
    const look = {
      class: `${GROUPS[Math.max(row, column)]} ${share === largest ? "largest" : ""}`,
      style: `--strength: ${5 + Math.min(65, 150 * share)}%`,
    };
    return html("td", look, percent(share));
  };
  return html(
    "table",
    { class: "nine" },
    html("tr", {}, html("th"), COMPONENTS.map((component) => heading("col", "key", component))),
    COMPONENTS.map((component, row) =>
      html("tr", {}, heading("row", "query", component), range(3).map((column) => cell(row, column))),
    ),
  );
}
