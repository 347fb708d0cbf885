// One head's temporal paths, the attention that they give, and its real attention beside that.
const COUNTED = { start: "from the start", end: "from the end", relative: `in ${data.partsOfSource}ths of the source` };

function showPaths(head) {
  const { queries, keys, strides, variance, attention, meanAttention } = head.paths;
  drawPaths(one("#path-plot"), queries, keys);
  one("#path-caption").textContent =
    `The mean query and the mean key at each position, in two principal components with ${percent(variance)} of the variance.` +
    ["queries", "keys"].map((side, index) => (strides[index] > 1 ? ` A point of the ${side} stands for ${strides[index]} positions.` : "")).join("");
  const [real, fromPaths] = [meanAttention, attention ?? ""].map((packed) => weightsOf(bytesOf(packed)));
  const deepest = deepestOf(real, fromPaths);
  drawByPosition(one("#mean-attention"), head, real, deepest);
  if (attention !== null) return drawByPosition(one("#path-attention"), head, fromPaths, deepest);
  const reason = "This head's weights are not the softmax of a product of query and key, so its paths give none.";
  one("#path-attention").replaceChildren(note(reason));
}

function drawPaths(parent, queries, keys) {
  const [width, height, margin, legendHeight] = [310, 290, 12, 22];
  const bounds = [0, 1].map((axis) => {
    const values = [...queries, ...keys].map((point) => point[axis]);
    const [least, most] = [Math.min(...values), Math.max(...values)];
    return { middle: (least + most) / 2, span: Math.max(most - least, 0.01) };
  });
  // One scale for both axes, so that distances are true.
  const scale = Math.min((width - 2 * margin) / bounds[0].span, (height - legendHeight - 2 * margin) / bounds[1].span);
  const place = ([x, y]) => [
    width / 2 + scale * (x - bounds[0].middle),
    (height + legendHeight) / 2 - scale * (y - bounds[1].middle),
  ];

  // Keys are drawn larger and beneath, so that a query that lands on its key leaves both in sight.
  const drawPath = (points, kind, name, legendX, radius) => {
    const numbered = [];
    const placed = points.map(place);
    const dots = placed.map(([cx, cy], position) =>
      svg("circle", { cx, cy, r: 3 }, svg("title", {}, `${name}, point ${position}`)),
    );
    const numbers = placed.flatMap(([x, y], position) => {
      const isCrowded = numbered.some(([otherX, otherY]) => Math.hypot(x - otherX, y - otherY) < 2 * radius + 2);
      if (isCrowded) return [];
      numbered.push([x, y]);
      return [svg("circle", { cx: x, cy: y, r: radius }), svg("text", { class: "number", x, y }, position)];
    });
    const legend = [svg("circle", { cx: legendX, cy: 8, r: 4.5 }), svg("text", { x: legendX + 9, y: 8, "font-size": 12 }, name)];
    return [
      svg("g", { class: kind }, svg("polyline", { points: placed.join(" ") }), dots, legend),
      svg("g", { class: kind }, numbers),
    ];
  };
  const [queryLine, queryNumbers] = drawPath(queries, "queries", "Queries", 6, 7.5);
  const [keyLine, keyNumbers] = drawPath(keys, "keys", "Keys", 84, 9.5);
  const [originX, originY] = place([0, 0]);
  const axes = [
    svg("line", { x1: 0, x2: width, y1: originY, y2: originY }),
    svg("line", { x1: originX, x2: originX, y1: legendHeight, y2: height }),
  ];
  const frame = { class: "paths", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Temporal paths" };
  parent.replaceChildren(svg("svg", frame, axes, keyLine, queryLine, keyNumbers, queryNumbers));
}

function drawByPosition(parent, { paths, counting }, weights, deepest) {
  const [rows, columns] = [paths.queries, paths.keys].map((path, side) => path.map((_, point) => `${point * paths.strides[side]}`));
  const cell = clamp(Math.floor(Math.min((parent.clientWidth - 36) / columns.length, 250 / rows.length)), 3, 40);
  const every = [1, 2, 5, 10].find((spacing) => spacing * cell >= 24);
  const ticks = (labels) => labels.map((label, index) => (index % every ? "" : label));
  drawHeatmap(
    parent,
    { rows, columns, weights, rowTicks: ticks(rows), columnTicks: ticks(columns) },
    {
      cell: [cell, cell],
      fontSize: 10.5,
      deepest,
      hint: `Queries down; keys across, ${COUNTED[counting]}`,
      describe: (query, key) => [`Query ${query}, key ${key}`],
    },
  );
}
