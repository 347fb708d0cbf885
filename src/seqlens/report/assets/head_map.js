// The layer × head map. Each cell shows its head's mean attention, or is shaded by one measure.
const leadOf = (head, group) => head.lead && clamp(head.lead[group], 0, 1);
const MEASURES = {
  importance: { of: (head) => head.importance.gradient, format: (value) => value.toFixed(3), tone: "accent" },
  position: { of: (head) => leadOf(head, "position"), format: percent, tone: "position" },
  tokens: { of: (head) => leadOf(head, "tokens"), format: percent, tone: "tokens" },
  context: { of: (head) => leadOf(head, "context"), format: percent, tone: "context" },
  special: { of: (head) => head.attention.on_special + head.attention.on_prefix + head.attention.on_padding, format: percent, tone: "sink" },
};

function drawHeadMap(colouring) {
  const [measure, cells] = [MEASURES[colouring], all(".head-cell")];
  const most = measure && largest([1e-9, ...data.heads.map((head) => measure.of(head) ?? 0)]);
  one("#head-map").classList.toggle("shaded", Boolean(measure));
  one("#head-map").style.setProperty("--shade", `var(--${measure?.tone ?? "accent"})`);
  one("#label-legend").hidden = Boolean(measure);
  one("#shade-legend").hidden = !measure;
  if (measure) one("#shade-legend b").textContent = measure.format(most);

  // Read before anything is painted, so that the page is laid out once.
  const colours = cells.map((cell) => getComputedStyle(cell).color);
  cells.forEach((cell, index) => {
    const head = data.heads[cell.value];
    const value = measure?.of(head);
    cell.title = `${capitalised(head.name)}: ${value == null ? (head.label ?? "no label") : measure.format(value)}`;
    cell.style.setProperty("--strength", `${(100 * (value ?? 0)) / (most ?? 1)}%`);
    if (!measure) drawThumbnail(cell.querySelector("canvas"), head.paths, colours[index]);
  });
}

function drawThumbnail(canvas, { queries, keys, meanAttention }, colour) {
  [canvas.width, canvas.height] = [keys.length, queries.length];
  const weights = weightsOf(bytesOf(meanAttention));
  // Each row at full strength: late rows are spread over more keys, and would fade away.
  for (const query of range(queries.length)) {
    const row = weights.subarray(query * keys.length, (query + 1) * keys.length);
    const most = largest(row) || 1;
    row.set(row.map((weight) => weight / most));
  }
  paint(canvas, weights, 1, colour);
}

// The cell that an arrow key leads to, within one site's grid.
function neighbour(index, key) {
  const [layers, heads] = { ArrowUp: [1, 0], ArrowDown: [-1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[key] ?? [NaN, NaN];
  const { site, layer, head } = data.heads[index];
  return data.heads.findIndex(({ id }) => id === `${site}.${layer + layers}.${head + heads}`);
}
