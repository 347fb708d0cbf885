// Attention as a grid. The cells are one canvas with a pixel for each weight, so a long example costs little.
function drawHeatmap(parent, { columns, rows, weights, deepest, cell, fontSize, hint, describe, turned, confidences }) {
  const labels = (texts) => texts.map((text) => html("div", {}, html("bdi", {}, text)));
  const [columnLabels, rowLabels] = [labels(columns), labels(rows)];
  turned?.forEach((isTurned, column) => columnLabels[column].classList.toggle("turned", isTurned));
  const canvas = html("canvas", { width: columns.length, height: rows.length, role: "img", "aria-label": hint });
  const size = `width: ${cell * columns.length}px; height: ${cell * rows.length}px`;
  const cells = html("div", { class: cell >= 9 ? "map-cells ruled" : "map-cells", style: size }, canvas);
  const confidence = (value) => html("div", { class: value < 0.5 ? "unsure" : "" }, percent(value));
  const grid = html(
    "div",
    { class: "map", style: `--cell: ${cell}px; --type: ${fontSize}px` },
    html("div", { class: "map-corner" }),
    html("div", { class: "map-columns" }, columnLabels),
    html("div", { class: "map-confidence-title" }, confidences ? "Prob." : ""),
    html("div", { class: "map-rows" }, rowLabels),
    cells,
    html("div", { class: "map-confidences" }, (confidences ?? []).map(confidence)),
  );
  const readout = html("span", {}, hint);
  const scale = html("span", { class: "map-scale" }, "0", html("i"), percent(deepest));
  parent.replaceChildren(html("div", { class: "map-scroll" }, grid), html("div", { class: "map-footer small" }, readout, scale));
  paint(canvas, weights, deepest);

  const clear = () => grid.querySelectorAll(".pointed").forEach((label) => label.classList.remove("pointed"));
  cells.onpointermove = cells.onpointerdown = (event) => {
    const box = cells.getBoundingClientRect();
    const column = clamp(Math.floor((event.clientX - box.left) / cell), 0, columns.length - 1);
    const row = clamp(Math.floor((event.clientY - box.top) / cell), 0, rows.length - 1);
    clear();
    columnLabels[column].classList.add("pointed");
    rowLabels[row].classList.add("pointed");
    readout.replaceChildren(...describe(row, column), `: ${percent(weights[row * columns.length + column])}`);
  };
  cells.onpointerleave = (event) => {
    // A finger leaves as soon as it has tapped.
    if (event.pointerType === "touch") return;
    clear();
    readout.replaceChildren(hint);
  };
}

// The weight that gets the deepest colour, so that diffuse attention is not lost in white.
function deepestOf(...maps) {
  const largest = Math.max(...maps.map((weights) => weights.reduce((a, b) => Math.max(a, b), 0)));
  return clamp(Math.ceil(10 * largest) / 10, 0.1, 1);
}

function paint(canvas, weights, deepest) {
  const [red, green, blue] = getComputedStyle(canvas).color.match(/\d+/g).map(Number);
  const image = new ImageData(canvas.width, canvas.height);
  weights.forEach((weight, index) => image.data.set([red, green, blue, (255 * weight) / deepest], 4 * index));
  canvas.getContext("2d").putImageData(image, 0, 0);
}
