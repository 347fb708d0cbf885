// What is chosen, and the controls that change it. One head is chosen for the whole page.
const chosen = { example: 0, head: data.firstHead, meanOfHeads: false, shareKind: "shares" };
const exampleButtons = all(".example-choice");
const headButtons = all(".head-row");
const kindButtons = all("#share-kind button");

function choose(changes = {}) {
  Object.assign(chosen, changes);
  const mapHead = chosen.meanOfHeads ? "mean" : chosen.head;
  press(exampleButtons, chosen.example);
  press(headButtons, chosen.head);
  press(kindButtons, kindButtons.findIndex((button) => button.value === chosen.shareKind));
  all("select").forEach((select) => (select.value = select.closest("#examples") ? mapHead : chosen.head));
  if (data.maps.length) showExample(chosen.example, mapHead);
  if (data.heads.length) {
    showHead(data.heads[chosen.head], chosen.shareKind);
    showPaths(data.heads[chosen.head]);
  }
}

function redraw() {
  const cover = data.maps[data.cover];
  if (cover) drawLinks(one("#cover"), cover, weightsOf(cover, data.firstHead));
  choose();
}

exampleButtons.forEach((button, example) => (button.onclick = () => choose({ example })));
headButtons.forEach((button, head) => (button.onclick = () => choose({ head, meanOfHeads: false })));
kindButtons.forEach((button) => (button.onclick = () => choose({ shareKind: button.value })));
for (const select of all("select")) {
  select.onchange = () =>
    choose(select.value === "mean" ? { meanOfHeads: true } : { head: Number(select.value), meanOfHeads: false });
}
// In a notebook's frame, following the link would load the notebook's own address.
for (const link of all("a[href^='#']")) {
  link.onclick = (event) => {
    event.preventDefault();
    one(link.getAttribute("href")).scrollIntoView({ behavior: "smooth" });
  };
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
