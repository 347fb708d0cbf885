// What is chosen and what is knocked out, and the controls that change them.
const isOfWords = model.targetUnits === "words" && model.sourceUnits !== "characters";
const chosen = { site: "cross", head: null, picture: "lines", merge: isOfWords, hideSpecial: false, isReading: false };
const INVITATION = "The output appears here as you type. Below it, you will see how the model came to it.";
let removals = [[]]; // the knocked-out heads after each click, for undoing
let shown = null;

const asker = makeAsker({
  onView: show,
  onError: (error) => showNothing({ error, canRetry: true }),
  onBusy(isBusy) {
    document.body.classList.toggle("is-busy", isBusy);
    one("#details").setAttribute("aria-busy", isBusy);
  },
});

function showNothing(reason) {
  shown = null;
  showNoOutput(reason);
}

function ask() {
  fitBoxes();
  const texts = typedTexts();
  const removed = removals.at(-1);
  showKnockedOut(removed);
  const missing = model.parts.find((_, index) => !texts[index].trim());
  if (missing && !data.saved) {
    asker.cancel();
    if (missing === "source") return showNothing({ waiting: INVITATION });
    return showNothing({ waiting: `Fill in “${fieldTitle(missing)}” too.` });
  }
  asker.ask({ input: texts.length === 1 ? texts[0] : texts, beam: Number(one("#beam").value) || null, removed });
}

async function show(view) {
  if (view.problem) return showNothing({ error: sentence(`No output for this input: ${view.problem}`) });
  if (view.text === null) return showNothing({ waiting: "The input has nothing that the model can read." });
  shown = view;
  one("#details").hidden = false;
  showOutput(view);
  showChange(view);
  showTokens(view);
  showCandidates(view);
  showTree(view);
  await drawAttention();
}

async function drawAttention() {
  if (!shown) return;
  const { attention } = shown;
  one("#attention-card").hidden = !attention;
  if (!attention) return;
  if (!headsAt(attention, chosen.site).length) chosen.site = attention.heads[0].site;
  press(all("[data-toggle]"), (button) => chosen[button.dataset.toggle]);
  const hasHeads = attention.kind === "heads";
  one("#heads").hidden = !hasHeads;
  await Promise.all([showAttention(shown, { ...chosen }), hasHeads && showHeads(shown, { ...chosen })]);
}

function choose(changes) {
  Object.assign(chosen, changes);
  drawAttention();
}

function knockOut(head) {
  if (!canKnockOut(head)) return;
  const removed = removals.at(-1);
  // A saved page holds single knock-outs only.
  const others = data.saved ? [] : removed.filter((other) => other !== head);
  removals.push(removed.includes(head) ? others : [...others, head]);
  ask();
}

// The button that was pressed goes away with the last knock-out, and must hand the focus on.
function goBackTo(earlier, nextFocus) {
  removals = earlier;
  if (!removals.at(-1).length) nextFocus?.focus();
  ask();
}

function setUpControls() {
  const headStop = () => one("#head-grid [tabindex='0']");
  one("#undo").onclick = () => goBackTo(removals.length > 1 ? removals.slice(0, -1) : removals, headStop());
  one("#restore").onclick = () => goBackTo([[]], headStop());
  one("#restore-top").onclick = () => goBackTo([[]], one("textarea") ?? headStop());
  one("#retry").onclick = ask;
  one("#head-grid").onclick = (event) => {
    const button = event.target.closest("button");
    if (!button) return;
    if (button.matches(".knock")) return knockOut(button.value);
    choose({ head: button.value === chosen.head ? null : button.value });
    // On a phone, the picture that a tap has changed may lie out of sight. A key has no `detail`.
    const isOutOfSight = one("#map").getBoundingClientRect().bottom < 120;
    if (event.detail && isOutOfSight) one("#attention-card").scrollIntoView({ behavior: "smooth" });
  };
  useArrowKeys(one("#head-grid"), neighbourHead);
  for (const button of all("[data-choice] button")) {
    button.onclick = () => choose({ [button.closest("[data-choice]").dataset.choice]: button.value });
  }
  for (const button of all("[data-toggle]")) {
    button.onclick = () => choose({ [button.dataset.toggle]: !chosen[button.dataset.toggle] });
  }
}

// A phone's keyboard changes only the height, which needs no new picture.
let drawnWidth = document.body.clientWidth;
addEventListener("resize", () => {
  if (document.body.clientWidth === drawnWidth) return;
  drawnWidth = document.body.clientWidth;
  fitBoxes();
  if (shown) showTree(shown);
  drawAttention();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAttention);

document.title = `${model.name} · seqlens`;
one("#model-name").textContent = model.name;
if (model.prefix) one("[data-toggle=hideSpecial]").append(" and prefix");
// The report's sections show the picture itself, which says more than the numbers of its cells.
if (model.sourceUnits === "files") one("#details").before(...all("main > section"));
if (model.sourceUnits === "files" && !data.saved) {
  one("#form").replaceChildren("This model reads files, so there is nothing to type.");
  showNothing({ waiting: "In Python, model.show(path) draws this page for one file." });
} else {
  setUpForm(ask);
  setUpControls();
  setUpTree();
  ask();
}
