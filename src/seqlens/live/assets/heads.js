// Every head of one kind as a small map, with a button that knocks it out.
const MAX_HEADS_WITH_WORDS = 4; // in a row. Narrower buttons have only a sign
const HEAD_WIDTH = 34; // in pixels: the narrowest map that a finger can hit, with its gap
const LAYER_WIDTH = 24; // of the layers' numbers, with the grid's padding
let latestHeads = 0;

const canKnockOut = (id) => !data.saved || id in data.saved.knockouts;

async function headCell(view, head, chosen, columns) {
  const { map } = view.attention;
  const grid = gridOf(map, head, await realWeights(map, head), chosen);
  const canvas = html("canvas", { width: grid.columns.length || 1, height: grid.rows.length || 1 });
  const colour = getComputedStyle(one("#head-grid")).color;
  if (grid.weights.length) paint(canvas, grid.weights, deepestOf(grid.weights), colour);

  const button = (kind, label, isPressed, content) => {
    const state = { title: label, "aria-label": label, "aria-pressed": isPressed };
    return html("button", { type: "button", class: kind, value: head.id, ...state }, content);
  };
  const isOut = view.removed.includes(head.id);
  const cell = html("div", { class: isOut ? "head is-out" : "head" });
  cell.append(button("small-map", `Show ${headName(head)}`, head.id === chosen.head, canvas));
  if (view.attention.canKnockOut) {
    const words = columns <= MAX_HEADS_WITH_WORDS ? (isOut ? "Restore" : "Knock out") : isOut ? "↺" : "✕";
    const knock = button("knock", `Knock out ${headName(head)}`, isOut, words);
    knock.setAttribute("aria-disabled", !canKnockOut(head.id));
    cell.append(knock);
  }
  return cell;
}

// A layer whose heads do not fit side by side takes several rows of equal length.
function columnsFor(headsInLayer) {
  one("#heads").style.setProperty("--grid-width", `${LAYER_WIDTH + headsInLayer * HEAD_WIDTH}px`);
  const fitting = Math.max(1, Math.floor((one("#head-grid").clientWidth - LAYER_WIDTH) / HEAD_WIDTH));
  return Math.ceil(headsInLayer / Math.ceil(headsInLayer / fitting));
}

async function showHeads(view, chosen) {
  const drawing = ++latestHeads;
  const heads = headsAt(view.attention, chosen.site);
  const headsInLayer = 1 + largest(heads.map(({ head }) => head));
  const columns = columnsFor(headsInLayer);
  const cells = await Promise.all(heads.map((head) => headCell(view, head, chosen, columns)));
  if (drawing !== latestHeads) return;

  const layers = [...new Set(heads.map(({ layer }) => layer))].reverse();
  const number = (head) => html("span", { class: "number", "aria-hidden": true }, head);
  const isWrapped = columns < headsInLayer;
  if (isWrapped) cells.forEach((cell, index) => cell.prepend(number(heads[index].head)));
  const rows = layers.flatMap((layer) => {
    const own = cells.filter((_, index) => heads[index].layer === layer);
    const style = `grid-row: span ${Math.ceil(own.length / columns)}`;
    return [html("span", { class: "layer", style, "aria-hidden": true }, layers.length > 1 ? layer : ""), ...own];
  });
  const showsMean = !heads.some(({ id }) => id === chosen.head);
  const mean = html("button", { type: "button", class: "mean", "aria-pressed": showsMean }, "All heads together");
  const numbers = columns > 1 && !isWrapped ? ["", ...range(columns)].map(number) : [];
  const grid = html("div", { class: "head-rows", style: `--heads: ${columns}` }, numbers, rows);
  grid.classList.toggle("is-wrapped", isWrapped);
  replaceKeepingFocus(one("#head-grid"), heads.length > 1 ? [mean, grid] : [grid]);

  const sites = new Set(view.attention.heads.map(({ site }) => site));
  one("[data-choice=site]").hidden = sites.size < 2;
  all("[data-choice=site] button").forEach((button) => (button.hidden = !sites.has(button.value)));
  press(all("[data-choice=site] button"), ({ value }) => value === chosen.site);
  one("#heads-lead").textContent = joined(
    heads.length > 1 && "Choose a map to see that head alone.",
    view.attention.canKnockOut && (columns <= MAX_HEADS_WITH_WORDS ? "Knock a head out," : "✕ knocks a head out,"),
    view.attention.canKnockOut && `and the model ${view.isGiven ? "reads" : "decodes"} again without it.`,
    layers.length > 1 && "Layers go up, and heads across.",
  );
  one("#heads-note").replaceChildren(...headsNote(view, heads));
}

function replaceKeepingFocus(group, children) {
  const stop = group.querySelector("[tabindex='0']");
  const hadFocus = group.contains(document.activeElement);
  group.replaceChildren(...children);
  const buttons = [...group.querySelectorAll("button")];
  const same = buttons.find(({ value, className }) => value === stop?.value && className === stop.className);
  makeTabStop(group, same ?? buttons[0]);
  if (hadFocus) (same ?? buttons[0]).focus({ preventScroll: true });
}

function headsNote(view, heads) {
  if (!view.attention.canKnockOut) return [];
  const meaning = joined(
    "A knock-out sets a head’s output to zero.",
    model.networks > 1 && `Each of the ${model.networks} networks loses its head of that number.`,
  );
  if (!data.saved) return [meaning];
  const parts = [meaning];
  if (view.attention.heads.length > 1) {
    const held = counted(Object.keys(data.saved.knockouts).length, "knock-out");
    const wanted = heads.find(({ id }) => !canKnockOut(id))?.id ?? view.attention.heads.slice(0, 2).map(({ id }) => id);
    const code = html("code", {}, `model.intervene("remove ${wanted}").show(…)`);
    const which = view.attention.note ? "from the top layer down" : "for the heads that seem to matter most here";
    parts.push(` This page holds ${held}, one at a time, ${which}. For others, run `, code, ".");
  }
  if (model.sourceUnits !== "files") parts.push(" To type new inputs, run ", html("code", {}, "seqlens serve"), ".");
  return parts;
}

function neighbourHead(button, key) {
  const buttons = all("#head-grid button");
  const middle = (node) => {
    const box = node.getBoundingClientRect();
    return { x: box.left + box.width / 2, y: box.top + box.height / 2 };
  };
  if (key === "Home") return buttons[0];
  if (key === "End") return buttons.at(-1);
  const from = middle(button);
  const distance = (other) => {
    const to = middle(other);
    const [across, down] = [to.x - from.x, to.y - from.y];
    const ahead = { ArrowLeft: -across, ArrowRight: across, ArrowUp: -down, ArrowDown: down }[key];
    if (ahead < 2) return Infinity;
    if (key === "ArrowLeft" || key === "ArrowRight") return Math.abs(down) < 2 ? ahead : Infinity;
    // The next row wins, and in it the nearest button. From the mean, which is wide, that is the first.
    return 1000 * Math.round(ahead) + (button.matches(".mean") ? to.x : Math.abs(across));
  };
  const distances = buttons.map(distance);
  const least = Math.min(...distances);
  return least < Infinity ? buttons[distances.indexOf(least)] : null;
}
