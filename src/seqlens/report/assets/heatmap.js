// Attention as a grid. The cells are one canvas with a pixel for each weight, so a long example costs little.
function drawHeatmap(parent, grid, { cell, fontSize, hint, describe, deepest = deepestOf(grid.weights) }) {
  const { columns, rows, weights, confidences } = grid;
  const [width, height] = cell;
  const columnTicks = grid.columnTicks ?? timeTicks(columns, grid.columnSeconds, width, 56);
  const rowTicks = grid.rowTicks ?? timeTicks(rows, grid.rowSeconds, height, 28);
  const label = (text) => html("div", {}, html("bdi", {}, text));
  const [columnLabels, rowLabels] = [(columnTicks ?? columns).map(label), (rowTicks ?? rows).map(label)];
  if (grid.columnSeconds) columnLabels[0].classList.add("flush");
  if (!columnTicks) {
    const tooWide = columns.map((token) => widest([token], fontSize) > width - 1);
    const turnsAll = tooWide.filter(Boolean).length > columns.length / 2;
    columnLabels.forEach((node, column) => node.classList.toggle("turned", turnsAll || tooWide[column]));
  }
  const canvas = html("canvas", { width: columns.length, height: rows.length, role: "img", "aria-label": hint });
  const size = `width: ${width * columns.length}px; height: ${height * rows.length}px`;
  const rules = `${width >= 9 ? "ruled-down" : ""} ${height >= 9 ? "ruled-across" : ""}`;
  const cells = html("div", { class: `map-cells ${rules}`, style: size }, canvas);
  const confidence = (value) => html("div", { class: value < 0.5 ? "unsure" : "" }, value === null ? "" : percent(value));
  const map = html(
    "div",
    { class: "map", style: `--width: ${width}px; --height: ${height}px; --type: ${fontSize}px` },
    html("div", { class: "map-corner" }),
    html("div", { class: "map-columns" }, columnLabels),
    html("div", { class: "map-confidence-title" }, confidences ? "Prob." : ""),
    html("div", { class: "map-rows" }, rowLabels),
    cells,
    html("div", { class: "map-confidences" }, (confidences ?? []).map(confidence)),
  );
  const readout = html("span", { class: "readout" }, hint);
  const scale = html("span", { class: "map-scale" }, "0", html("i"), percent(deepest));
  parent.replaceChildren(html("div", { class: "map-scroll" }, map), html("div", { class: "map-footer small" }, readout, scale));
  paint(canvas, weights, deepest);

  let pointed = [];
  const point = (labels, ...text) => {
    pointed.forEach((node) => node.classList.remove("pointed"));
    (pointed = labels).forEach((node) => node.classList.add("pointed"));
    readout.replaceChildren(...text);
  };
  cells.onpointermove = cells.onpointerdown = (event) => {
    const box = cells.getBoundingClientRect();
    const column = clamp(Math.floor((event.clientX - box.left) / width), 0, columns.length - 1);
    const row = clamp(Math.floor((event.clientY - box.top) / height), 0, rows.length - 1);
    const weight = percent(weights[row * columns.length + column]);
    point([columnLabels[column], rowLabels[row]], ...describe(rows[row], columns[column]), `: ${weight}`);
  };
  // A finger leaves as soon as it has tapped.
  cells.onpointerleave = (event) => event.pointerType === "touch" || point([], hint);
}

// One example's weights, with cells as large as the width allows.
function drawExample(parent, grid, head, view) {
  const { rows, columns, weights } = grid;
  if (!weights.length) return parent.replaceChildren(note("It has nothing but special tokens here."));
  const room = parent.clientWidth - widest(rows, 14) - 62;
  const square = clamp(Math.floor(Math.min(room / columns.length, 480 / rows.length)), 16, 40);
  const frame = Math.max(room / columns.length, 1);
  const cell = [grid.columnSeconds ? frame : square, grid.rowSeconds ? Math.min(frame, 4) : grid.columnSeconds ? 22 : square];
  const queries = head.site === "cross" ? (view.step === "writing" ? "Output" : "Decoder input") : "Queries";
  const hint = `${queries} down, ${head.site === "cross" ? "the source" : "keys"} across. Point at a cell to read it.`;
  drawHeatmap(parent, grid, { cell, fontSize: clamp(Math.round(square * 0.6), 12, 14), hint, describe: attends });
  if (!grid.columnSeconds && Math.max(rows.length, columns.length) > 60) {
    const whole = html("canvas", { class: "whole-map", width: columns.length, height: rows.length });
    parent.append(whole, note("The same map, zoomed out."));
    paint(whole, weights, deepestOf(weights));
  }
  if (grid.queriesLeftOut) parent.append(note(`The last ${grid.queriesLeftOut} queries are left out, to keep the page small.`));
}

const attends = (query, key) => [html("bdi", {}, query), " attends to ", html("bdi", {}, key)];

// Frames of sound are too narrow to be named each. Null for tokens.
function timeTicks(labels, seconds, pixels, apart) {
  if (!seconds) return null;
  const every = [0.1, 0.2, 0.5, 1, 2, 5].map((gap) => Math.round(gap / seconds)).find((frames) => frames * pixels >= apart);
  return labels.map((_, frame) => (frame % every ? "" : `${+(frame * seconds).toFixed(1)} s`));
}

// The weight that gets the deepest colour, so that diffuse attention is not lost in white.
function deepestOf(...maps) {
  const most = largest(maps.map(largest));
  return most > 0.1 ? Math.min(Math.ceil(10 * most) / 10, 1) : Math.max(Math.ceil(100 * most) / 100, 0.01);
}

function paint(canvas, weights, deepest, colour = getComputedStyle(canvas).color) {
  const [red, green, blue] = colour.match(/\d+/g).map(Number);
  const image = new ImageData(canvas.width, canvas.height);
  for (let cell = 0; cell < weights.length; cell++) {
    image.data[4 * cell] = red;
    image.data[4 * cell + 1] = green;
    image.data[4 * cell + 2] = blue;
    image.data[4 * cell + 3] = (255 * weights[cell]) / deepest;
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// The grid as a file for a paper or a slide, in the light colours. Under it stand its head, the terms that are off and its scale.
function heatmapFile({ rows, columns, weights, rowSeconds, columnSeconds }, name, termsOff) {
  const [width, height, deepest] = [columnSeconds ? 3 : 20, rowSeconds ? 3 : 20, deepestOf(weights)];
  const [left, top] = [widest(rows, 12) + 14, widest(columns, 12) + 14];
  const text = (attributes) => (label, index) => label ? [svg("text", attributes(index + 0.5), label)] : [];
  const rowText = text((row) => ({ x: left - 6, y: top + height * row, "text-anchor": "end" }));
  const columnText = text((column) => ({ transform: `translate(${left + width * column} ${top - 6}) rotate(-90)` }));

  const caption = [name, ...(termsOff.length ? [`Terms off: ${termsOff.join(", ")}`] : [])];
  const [line, bottom] = [18, top + height * rows.length + 16];
  const scaleY = bottom + line * caption.length;
  const steps = range(10).map((step) => svg("rect", { x: left + 60 + 8 * step, y: scaleY - 5, width: 8, height: 10, fill: "#4146c8", opacity: step / 9 }));
  const scale = [svg("text", { x: left, y: scaleY }, "Weight 0"), ...steps, svg("text", { x: left + 146, y: scaleY }, percent(deepest))];
  const size = { width: left + Math.max(width * columns.length, widest(caption, 13), 190) + 8, height: scaleY + line };
  const picture = svg(
    "svg",
    { ...size, "font-family": "sans-serif", "font-size": 12, "dominant-baseline": "central" },
    svg("title", {}, name),
    svg("rect", { x: left, y: top, width: width * columns.length, height: height * rows.length, fill: "#f3f4f8" }),
    (timeTicks(rows, rowSeconds, height, 28) ?? rows).flatMap(rowText),
    (timeTicks(columns, columnSeconds, width, 28) ?? columns).flatMap(columnText),
    caption.map((words, index) => svg("text", { x: left, y: bottom + line * index }, words)),
    svg("g", { class: "scale" }, scale),
  );
  weights.forEach((weight, cell) => {
    const [x, y] = [left + width * (cell % columns.length), top + height * Math.floor(cell / columns.length)];
    const opacity = (weight / deepest).toFixed(2);
    if (opacity > 0) picture.append(svg("rect", { x, y, width, height, fill: "#4146c8", opacity }));
  });
  return new Blob([new XMLSerializer().serializeToString(picture)], { type: "image/svg+xml" });
}
