// The beam as a tree. Each node is a button, which reads out its hypothesis.
const FATES = {
  output: { legend: "output", leaf: "It is the output.", inner: "It leads to the output." },
  finished: { legend: "other finished outputs", leaf: "It finished, and lost.", inner: "It leads to a rival output." },
  open: {
    legend: "unfinished at the end",
    leaf: "It was unfinished when the search stopped.",
    inner: "It was followed until the search stopped.",
  },
  pruned: { legend: "pruned", leaf: "It was pruned here.", inner: "All that grew from it was pruned." },
};
const TREE_HINT = "Point at a token, or use the arrow keys, to read its hypothesis.";
const LANE_HEIGHT = 42;
const NODE_HEIGHT = 35;
const MIN_NODE_WIDTH = 38;
const COLUMN_GAPS = [22, 56]; // the least and the most
let drawnTree = null;

function pathTo(nodes, index) {
  const path = [];
  for (let at = index; at !== null; at = nodes[at].parent) path.unshift(at);
  return path;
}

function tokenChance(nodes, { parent, logProb }) {
  return percent(Math.min(1, Math.exp(logProb - (parent === null ? 0 : nodes[parent].logProb))));
}

// The left edge and the width of each step's column.
function columnsOf(nodes, labels, steps) {
  const widths = Array(steps).fill(MIN_NODE_WIDTH);
  nodes.forEach(({ step }, index) => {
    widths[step] = Math.max(widths[step], Math.ceil(widest([labels[index]], 13)) + 12);
  });
  const spare = one("#tree-scroll").clientWidth - 24 - widths.reduce((sum, width) => sum + width);
  const gap = clamp(Math.floor(spare / steps), ...COLUMN_GAPS);
  let left = 8 + gap;
  return widths.map((width) => {
    const column = { left, width };
    left += width + gap;
    return column;
  });
}

function showTree({ tree }) {
  one("#search").hidden = !tree;
  if (!tree) return;
  const { nodes } = tree;
  const children = childrenOf(nodes);
  const lanes = lanesOf(nodes, children);
  const write = pieceWriter(nodes.map(({ label }) => label));
  const labels = nodes.map(({ label, step }) => write(label, step === 0));
  const columns = columnsOf(nodes, labels, tree.shownSteps);
  const firstLane = Math.min(...lanes);
  const middleOf = (lane) => (lane - firstLane + 0.5) * LANE_HEIGHT;
  const root = { x: 8, y: middleOf(0) };
  const isLeaf = (index) => !children.get(index).length && nodes[index].step + 1 !== cutStep(tree);

  const edges = nodes.map(({ parent, step, fate }, index) => {
    const before = columns[step - 1];
    const from = parent === null ? root : { x: before.left + before.width, y: middleOf(lanes[parent]) };
    const to = { x: columns[step].left, y: middleOf(lanes[index]) };
    const bend = (from.x + to.x) / 2;
    const curve = `M${from.x} ${from.y} C${bend} ${from.y} ${bend} ${to.y} ${to.x} ${to.y}`;
    return svg("path", { class: `fate-${fate}`, d: curve });
  });
  const fateOf = (index) => FATES[nodes[index].fate][isLeaf(index) ? "leaf" : "inner"];
  const buttons = nodes.map((node, index) => {
    const { left, width } = columns[node.step];
    const probability = tokenChance(nodes, node);
    const attributes = {
      type: "button",
      value: index,
      class: `node fate-${node.fate} ${node.fate === "pruned" && isLeaf(index) ? "is-cut" : ""}`,
      style: `left: ${left}px; top: ${middleOf(lanes[index]) - NODE_HEIGHT / 2}px; width: ${width}px`,
      "aria-label": `Step ${node.step + 1}: ${labels[index]}, ${probability}. ${fateOf(index)}`,
      "aria-describedby": "tree-readout",
    };
    return html("button", attributes, html("bdi", {}, labels[index]), html("small", {}, probability));
  });

  const size = { width: columns.at(-1).left + columns.at(-1).width + 12, height: middleOf(Math.max(...lanes) + 0.5) };
  const lines = svg("svg", { ...size, "aria-hidden": true }, edges, svg("circle", { cx: root.x, cy: root.y, r: 5 }));
  one("#tree").style.cssText = `width: ${size.width}px; height: ${size.height}px`;
  one("#tree").replaceChildren(lines, ...buttons);
  makeTabStop(one("#tree"), buttons[children.get(null)[0]]);
  drawnTree = { nodes, children, lanes, edges, buttons, fateOf };
  readNode(null);
  describeTree(tree, labels);
}

const cutStep = ({ steps, shownSteps }) => (shownSteps < steps ? shownSteps : null);

function describeTree(tree, labels) {
  const fates = FATE_ORDER.filter((fate) => tree.nodes.some((node) => node.fate === fate));
  const entries = fates.map((fate) => html("li", { class: `fate-${fate}` }, FATES[fate].legend));
  one("#tree-legend").replaceChildren(...entries);
  one("#tree-note").textContent = joined(
    tree.nodes.length === tree.shownSteps
      ? "A greedy search takes the likeliest token at each step, so nothing branches. A wider beam keeps rivals."
      : "Each column is a step, at which the beam keeps the likeliest hypotheses and prunes the rest.",
    "The numbers are each token’s probability, given the tokens before it.",
    joinNote(labels),
    one("#tree").offsetWidth > one("#tree-scroll").clientWidth && "Scroll sideways for the later steps.",
    cutStep(tree) && `Only the first ${tree.shownSteps} of ${tree.steps} steps are drawn.`,
    tree.isReranked && "The search ranked another output first, and the model’s stored words overruled it.",
    !tree.hasOutput && "The output is not in this tree, since the search did not find it.",
  );
}

function spelled(labels) {
  if (labels.some((label) => label.includes("▁"))) return labels.join("").replaceAll("▁", " ").trim();
  return labels.join(model.targetUnits === "characters" ? "" : " ");
}

// Lights the path to a node and says what it is. Null stands for none.
function readNode(index) {
  const { nodes, edges, buttons, fateOf } = drawnTree;
  const path = pathTo(nodes, index);
  all("#tree .is-lit").forEach((lit) => lit.classList.remove("is-lit"));
  path.forEach((at) => [edges[at], buttons[at]].forEach((part) => part.classList.add("is-lit")));
  if (index === null) return one("#tree-readout").replaceChildren(TREE_HINT);
  const text = html("b", {}, html("bdi", {}, spelled(path.map((at) => nodes[at].label))));
  one("#tree-readout").replaceChildren(text, ` has the probability ${chance(nodes[index].logProb)}. ${fateOf(index)}`);
}

function neighbourNode(button, key) {
  const { nodes, children, lanes, buttons } = drawnTree;
  const index = Number(button.value);
  const column = range(nodes.length).filter((other) => nodes[other].step === nodes[index].step);
  column.sort((a, b) => lanes[a] - lanes[b]);
  let last = index;
  while (children.get(last).length) last = children.get(last)[0];
  const targets = {
    ArrowLeft: nodes[index].parent,
    ArrowRight: children.get(index)[0],
    ArrowUp: column[column.indexOf(index) - 1],
    ArrowDown: column[column.indexOf(index) + 1],
    Home: pathTo(nodes, index)[0],
    End: last,
  };
  return buttons[targets[key]];
}

function setUpTree() {
  useArrowKeys(one("#tree"), neighbourNode);
  for (const type of ["pointerover", "focusin"]) {
    one("#tree").addEventListener(type, ({ target }) => {
      const button = target.closest(".node");
      if (button) readNode(Number(button.value));
    });
  }
}
