// What is chosen, and the controls that change it. One head is chosen for the whole page.
const chosen = {
  example: 0,
  head: data.firstHead,
  meanOfHeads: false,
  step: data.heads[data.firstHead]?.step,
  shareKind: "shares",
  colouring: "label",
  terms: data.terms?.map(() => true),
  merge: data.mergesWords,
  hideSpecial: false,
};

// Without changes, everything is drawn.
function choose(changes) {
  const changed = (...names) => !changes || names.some((name) => name in changes);
  Object.assign(chosen, changes);
  for (const group of all("[data-choice]")) {
    press([...group.querySelectorAll("button")], (button) => button.value === String(chosen[group.dataset.choice]));
  }
  press(all("[data-toggle]"), (button) => chosen[button.dataset.toggle]);
  if (data.heads.length) showChosenHead(changed);
  if (data.maps.length && changed("example", "head", "meanOfHeads", "step", "terms", "merge", "hideSpecial")) showExample({ ...chosen });
}

function showChosenHead(changed) {
  const head = data.heads[chosen.head];
  press(all(".head-cell"), (cell) => Number(cell.value) === chosen.head);
  all(".head-cell").forEach((cell) => (cell.tabIndex = Number(cell.value) === chosen.head ? 0 : -1));
  all("#head-choice").forEach((select) => (select.value = chosen.meanOfHeads ? head.site : chosen.head));
  all("[data-choice=step]").forEach((group) => (group.hidden = head.site !== "cross"));
  if (changed("colouring") && one("#head-map")) drawHeadMap(chosen.colouring);
  if (changed("head", "shareKind")) showHead(head, chosen.shareKind);
}

const chooseHead = (head, meanOfHeads = false) => choose({ head, meanOfHeads, step: data.heads[head].step });
const onClick = (selector, act) => all(selector).forEach((node) => (node.onclick = (event) => act(node, event)));

onClick("[data-choice] button", ({ value, parentNode }) => {
  const name = parentNode.closest("[data-choice]").dataset.choice;
  choose({ [name]: name === "example" ? Number(value) : value });
});
onClick("[data-toggle]", ({ dataset }) => choose({ [dataset.toggle]: !chosen[dataset.toggle] }));
onClick(".head-cell", (cell) => chooseHead(Number(cell.value)));
onClick("[data-head]", ({ dataset }) => {
  chooseHead(data.heads.findIndex(({ id }) => id === dataset.head));
  one("#heads").scrollIntoView({ behavior: "smooth" });
});
onClick("#terms button", (button) => {
  const switched = data.groups[button.value] ?? [data.terms.indexOf(button.value)];
  const isOn = button.getAttribute("aria-pressed") !== "true";
  choose({ terms: chosen.terms.map((was, term) => (switched.includes(term) ? isOn : was)) });
});
// In a notebook's frame, following the link would load the notebook's own address.
onClick("a[href^='#']", (link, event) => {
  event.preventDefault();
  one(link.getAttribute("href")).scrollIntoView({ behavior: "smooth" });
});
one("#head-map")?.addEventListener("keydown", (event) => {
  const head = event.target.matches(".head-cell") ? neighbour(chosen.head, event.key) : -1;
  if (head < 0) return;
  event.preventDefault();
  chooseHead(head);
  one(`.head-cell[value="${head}"]`).focus();
});
one("#head-choice")?.addEventListener("change", ({ target: { value } }) => {
  const ofSite = data.heads.findIndex(({ site }) => site === value);
  if (ofSite < 0) chooseHead(Number(value));
  else chooseHead(data.heads[chosen.head].site === value ? chosen.head : ofSite, true);
});

function redraw() {
  if (data.cover !== null) drawCover(one("#cover"));
  choose();
}

let drawnWidth = 0;
function fitToWidth() {
  if (document.body.clientWidth === drawnWidth) return;
  drawnWidth = document.body.clientWidth;
  if (drawnWidth) redraw();
}
addEventListener("resize", fitToWidth);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
fitToWidth();
