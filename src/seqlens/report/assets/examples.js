// One example's texts and its attention map.
const hasTerm = (head, term) => data.terms[term] !== "bias" || Boolean(head.bias_share);
let latestDrawing = 0;

async function showExample(view) {
  const [parent, map, head] = [one("#example-map"), data.maps[view.example], data.heads[view.head]];
  const drawing = ++latestDrawing;
  all(".example-text").forEach((text, other) => (text.hidden = other !== view.example));
  if (!head) return;
  const hasTerms = Boolean(map && layerOf(map, head).terms) && !view.meanOfHeads;
  showTermSwitches(head, view, hasTerms);
  one("#save-map").hidden = !map;
  one("#all-heads").hidden = !(map && view.allHeads);
  if (!map) return parent.replaceChildren(note("This example could not be traced."));

  parent.setAttribute("aria-busy", true);
  const grids = view.allHeads ? await allHeadsOf(map, view, openFromAllHeads) : [];
  const weights = await (view.meanOfHeads
    ? meanWeights(map, data.heads.filter(({ site }) => site === head.site))
    : hasTerms && !view.terms.every(Boolean)
      ? weightsFromTerms(map, head, view.terms)
      : realWeights(map, head));
  // A later click may have overtaken this one.
  if (drawing !== latestDrawing) return;
  one("#all-heads").replaceChildren(html("div", { class: "grids" }, grids), note("Layers up, heads across. Click a map to read it below."));
  const grid = arrange(map, head, weights, view);
  drawExample(parent, grid, head, view);
  const name = view.meanOfHeads ? `Mean of all ${head.site} heads` : capitalised(head.name);
  if (view.allHeads) parent.prepend(html("h3", {}, name));
  one("#save-map").onclick = () => {
    const off = hasTerms ? data.terms.filter((term, index) => !view.terms[index] && hasTerm(head, index)) : [];
    const href = URL.createObjectURL(heatmapFile(grid, name, off));
    html("a", { href, download: `attention-${view.meanOfHeads ? head.site : head.id}.svg` }).click();
  };
  parent.removeAttribute("aria-busy");
}

function showTermSwitches(head, { terms, meanOfHeads }, hasTerms) {
  const termsOf = (button) => data.groups[button.value] ?? [data.terms.indexOf(button.value)];
  const exists = (term) => hasTerm(head, term);
  const buttons = all("#terms button");
  press(buttons, (button) => !hasTerms || termsOf(button).filter(exists).some((term) => terms[term]));
  for (const button of buttons) [button.disabled, button.hidden] = [!hasTerms, !termsOf(button).some(exists)];
  const reason = meanOfHeads
    ? "Choose one head to switch its terms."
    : head.max_error && head.shares
      ? "This layer’s terms are left out here, to keep the page small."
      : "This head’s weights cannot be rebuilt from terms.";
  one("#terms-note").textContent = hasTerms ? "Switch terms off to see what the others give." : reason;
}
