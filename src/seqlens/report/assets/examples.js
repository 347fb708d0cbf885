// One example's texts and its attention map.
function showExample(index, head) {
  all(".example-text").forEach((text, other) => (text.hidden = other !== index));
  const [parent, map] = [one("#example-map"), data.maps[index]];
  if (map === null) {
    parent.replaceChildren(data.heads.length ? note("This example could not be traced.") : "");
    return;
  }
  const room = parent.clientWidth - Math.min(widest(map.outputs, 13), 120) - 62;
  const cell = clamp(Math.floor(Math.min(room / map.source.length, 440 / map.outputs.length)), 16, 42);
  const fontSize = clamp(Math.round(cell * 0.6), 12, 15);
  const tooWide = map.source.map((token) => widest([token], fontSize) > cell - 1);
  const turnsAll = tooWide.filter(Boolean).length > map.source.length / 2;
  const weights = weightsOf(map, head);
  const deepest = deepestOf(weights);
  drawHeatmap(parent, {
    columns: map.source,
    rows: map.outputs,
    weights,
    deepest,
    cell,
    fontSize,
    turned: tooWide.map((isTooWide) => isTooWide || turnsAll),
    confidences: map.confidences,
    hint: "Output down, source across. Prob. is the probability that the model gave its token.",
    describe: (row, column) => [html("bdi", {}, map.outputs[row]), " attends to ", html("bdi", {}, map.source[column])],
  });
  if (Math.max(map.source.length, map.outputs.length) > 60) {
    const whole = html("canvas", { class: "whole-map", width: map.source.length, height: map.outputs.length });
    parent.append(whole, note("The same map, zoomed out."));
    paint(whole, weights, deepest);
  }
  if (map.stepsLeftOut) parent.append(note(`The last ${map.stepsLeftOut} output tokens are left out, to keep the page small.`));
}
