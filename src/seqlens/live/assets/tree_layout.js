// Places the nodes of a beam: a column for each step, and a lane for each branch, with the output in lane 0.
const FATE_ORDER = ["output", "finished", "open", "pruned"];

// For each node, the indices of its children. The child that got furthest comes first.
function childrenOf(nodes) {
  const lastStep = nodes.map(({ step }) => step);
  for (let index = nodes.length - 1; index >= 0; index--) {
    const { parent } = nodes[index];
    if (parent !== null) lastStep[parent] = Math.max(lastStep[parent], lastStep[index]);
  }
  const rank = (index) => FATE_ORDER.indexOf(nodes[index].fate);
  const inOrder = range(nodes.length).sort((a, b) => rank(a) - rank(b) || lastStep[b] - lastStep[a] || a - b);
  const children = new Map([null, ...range(nodes.length)].map((index) => [index, []]));
  inOrder.forEach((index) => children.get(nodes[index].parent).push(index));
  return children;
}

// A branch runs straight along its first children. It takes the free lane that is nearest to its parent's.
function lanesOf(nodes, children) {
  const lanes = [];
  const taken = new Set();
  const place = (first, parentLane) => {
    const branch = [first];
    while (children.get(branch.at(-1)).length) branch.push(children.get(branch.at(-1))[0]);
    const isFree = (lane) => branch.every((index) => !taken.has(`${lane} ${nodes[index].step}`));
    const lane = nearestLane(parentLane, isFree);
    for (const index of branch) {
      lanes[index] = lane;
      taken.add(`${lane} ${nodes[index].step}`);
    }
    // Later forks come first and lie closer, so that earlier ones pass outside them.
    for (const index of branch.reverse()) children.get(index).slice(1).forEach((child) => place(child, lane));
  };
  children.get(null).forEach((first) => place(first, 0));
  return lanes;
}

// A branch stays on its parent's side of the output, so that no line crosses that.
function nearestLane(start, isFree) {
  for (let distance = 0; ; distance++) {
    const outward = start < 0 ? -1 : 1;
    const lanes = [start - outward * distance, start + outward * distance];
    const lane = lanes.find((lane) => lane * start >= 0 && isFree(lane));
    if (lane !== undefined) return lane;
  }
}
