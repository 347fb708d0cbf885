// The large picture of one head's attention, or of the mean of several.
const MAX_LINKED_TOKENS = 45; // beyond these, lines are a tangle
const MAX_LINKS_WIDTH = 620;
const LISTED_KEYS = 3;
let latestPicture = 0;

const headsAt = (attention, site) => attention.heads.filter((head) => head.site === site);

// The heads in the picture. A head that is knocked out passes nothing on, so it has no part in a mean.
function picturedHeads({ attention, removed }, chosen) {
  const heads = headsAt(attention, chosen.site);
  const picked = heads.filter(({ id }) => id === chosen.head);
  const working = heads.filter(({ id }) => !removed.includes(id));
  return [picked, working, heads].find((some) => some.length);
}

function pictureName({ attention, removed }, heads) {
  if (attention.kind === "links") return "The input token that each output token comes from";
  if (attention.kind === "mean") return "The mean of the top layer’s heads, and of an ensemble’s networks";
  const isOut = heads.every(({ id }) => removed.includes(id));
  const some = heads.length < headsAt(attention, heads[0].site).length ? "the other" : "all";
  const name =
    heads.length === 1
      ? capitalised(headName(heads[0]))
      : `The mean of ${some} ${heads.length} heads of ${SITE_NAMES[heads[0].site]}`;
  return isOut ? `${name}. Knocked out: what is found here is not passed on` : name;
}

function gridOf(map, head, weights, chosen) {
  const step = chosen.isReading ? "reading" : "writing";
  const grid = arrange({ ...map, confidences: map.confidences ?? [] }, head, weights, { ...chosen, step });
  return map.confidences && !model.isPhraseBased ? grid : { ...grid, confidences: null };
}

async function showAttention(view, chosen) {
  const drawing = ++latestPicture;
  const { map, kind } = view.attention;
  const heads = picturedHeads(view, chosen);
  const weights = await meanWeights(map, heads);
  // A later click or answer may have overtaken this one.
  if (drawing !== latestPicture) return;

  const grid = gridOf(map, heads[0], weights, chosen);
  const longer = Math.max(grid.rows.length, grid.columns.length);
  const canLink = chosen.site === "cross" && !chosen.isReading && !grid.columnSeconds && longer <= MAX_LINKED_TOKENS;
  const picture = chosen.picture === "lines" && !canLink ? "grid" : chosen.picture;
  one("[data-choice=picture] [value=lines]").hidden = !canLink;
  press(all("[data-choice=picture] button"), ({ value }) => value === picture);
  one("[data-toggle=isReading]").hidden = chosen.site !== "cross" || kind === "links";
  const sides = [map.source, map.inputs, map.outputs];
  one("[data-toggle=merge]").hidden = sides.every(({ labels, words }) => labels.length === words.length);
  one("[data-toggle=hideSpecial]").hidden = !map.source.special.includes(true) && !map.outputs.special.includes(true);
  one("#looking .toggles").hidden = all("[data-toggle]").every(({ hidden }) => hidden);

  const name = pictureName(view, heads);
  one("#attention-title").textContent = kind === "links" ? "What comes from where" : "Where it looks";
  one("#map-name").textContent = name;
  one("#map").classList.toggle("is-out", heads.every(({ id }) => view.removed.includes(id)));
  drawPicture(picture, grid, heads[0], name, chosen);
  one("#map-note").textContent = joined(
    picture === "lines" && kind !== "links" && "A thicker line is more weight. Weights under 3% are not drawn.",
    chosen.hideSpecial && "The weight on hidden tokens is not shared out.",
    model.networks > 1 && `This is the first of ${model.networks} networks, which choose the output together.`,
    picture !== "grid" && grid.queriesLeftOut && `The last ${grid.queriesLeftOut} steps are left out.`,
    view.attention.isRecut && "The search cut this output into other tokens, so it looked a little differently.",
    view.attention.note,
  );
  one("#save-map").onclick = () => {
    const href = URL.createObjectURL(heatmapFile(grid, name, []));
    html("a", { href, download: `attention-${heads.length === 1 ? heads[0].id : chosen.site}.svg` }).click();
  };
}

function drawPicture(picture, grid, head, name, chosen) {
  const parent = one("#map");
  if (picture === "grid" || !grid.weights.length) {
    drawExample(parent, grid, head, { step: chosen.isReading ? "reading" : "writing" });
  } else if (picture === "table") {
    parent.replaceChildren(html("div", { class: "table-scroll", tabindex: 0 }, weightTable(grid, head)));
  } else {
    const frame = html("div", { style: `max-width: ${MAX_LINKS_WIDTH}px; margin: auto` });
    parent.replaceChildren(frame);
    drawLinks(frame, grid);
  }
  parent.querySelector("[role=img]")?.setAttribute("aria-label", `${name}. The table has the same in words.`);
}

// The same weights in words, for a keyboard and a screen reader.
function weightTable({ rows, columns, weights }, head) {
  const lines = rows.map((token, row) => {
    const weightOf = (column) => weights[row * columns.length + column];
    const strongest = range(columns.length).sort((a, b) => weightOf(b) - weightOf(a));
    const cells = strongest.slice(0, LISTED_KEYS).map((column) => {
      if (weightOf(column) < 0.005) return html("td");
      const weight = html("span", { class: "small" }, percent(weightOf(column)));
      return html("td", {}, html("bdi", {}, columns[column]), " ", weight);
    });
    return html("tr", {}, html("td", {}, html("b", {}, html("bdi", {}, token))), cells);
  });
  const query = head.site === "cross" ? "Step" : "Token";
  const titles = [html("th", {}, query), html("th", { colspan: LISTED_KEYS }, "Looks most at")];
  return html("table", { class: "list" }, html("tr", {}, titles), lines);
}
