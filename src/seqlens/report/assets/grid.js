// Weights between tokens, arranged for a reader: subwords merged into words, special tokens left out.

// The tokens that make up each row or column, and its label.
function unitsOf(side, length, { merge, hideSpecial }) {
  const units = new Map();
  for (const token of range(length).filter((token) => !(hideSpecial && side.special[token]))) {
    const key = merge ? side.groups[token] : token;
    if (!units.has(key)) units.set(key, { label: (merge ? side.words : side.labels)[key], tokens: [] });
    units.get(key).tokens.push(token);
  }
  return [...units.values()];
}

// A word gets the sum of its tokens' weights as a key, and their mean as a query. Hidden weight is not shared out.
function arrange(map, head, weights, view) {
  const keys = keysOf(map, head);
  const writes = head.site === "cross" && view.step === "writing";
  const queries = head.site === "encoder" ? map.source : writes ? map.outputs : map.inputs;
  const [width, height] = [keys.labels.length, weights.length / keys.labels.length];
  const [rows, columns] = [unitsOf(queries, height, view), unitsOf(keys, width, view)];
  const cells = new Float32Array(rows.length * columns.length);
  rows.forEach((row, y) =>
    columns.forEach((column, x) => {
      for (const query of row.tokens)
        for (const key of column.tokens) cells[y * columns.length + x] += weights[query * width + key] / row.tokens.length;
    }),
  );
  const confidence = ({ tokens }) =>
    map.confidences[tokens[0]] === null ? null : tokens.reduce((product, token) => product * map.confidences[token], 1);
  return {
    rows: rows.map(({ label }) => label),
    columns: columns.map(({ label }) => label),
    weights: cells,
    confidences: writes ? rows.map(confidence) : null,
    rowSeconds: queries.seconds,
    columnSeconds: keys.seconds,
    queriesLeftOut: queries.labels.length - height,
  };
}
