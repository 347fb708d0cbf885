// Going through the suspects of an audit. Decisions stay in this browser until they are downloaded.
const { key, rows } = JSON.parse(document.getElementById("data").textContent);
const cards = [...document.querySelectorAll(".suspect")];
const DECISIONS = ["keep", "accept", "edit", "remove"];
let decisions = {}; // by the index of the row
let isStored = true;

// A frame in a notebook, or a private window, has no storage.
function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    isStored = false;
  }
}

function show(index) {
  const { decision, target } = decisions[index] ?? {};
  const card = cards[index];
  card.classList.toggle("decided", decision !== undefined);
  card.classList.toggle("removed", decision === "remove");
  for (const button of card.querySelectorAll("[data-decision]")) {
    button.setAttribute("aria-pressed", button.dataset.decision === decision);
  }
  const editor = card.querySelector("textarea");
  editor.hidden = decision !== "edit";
  editor.value = target ?? rows[index].target;
}

function save() {
  withStorage((storage) => storage.setItem(key, JSON.stringify(decisions)));
  document.getElementById("count").textContent = `${Object.keys(decisions).length} of ${rows.length} decided`;
}

function move(card, step) {
  const visible = cards.filter((each) => !each.hidden);
  visible[card ? visible.indexOf(card) + step : 0]?.focus();
}

// Choosing a decision again takes it back.
function decide(index, decision) {
  const isUndone = decisions[index]?.decision === decision;
  if (isUndone) delete decisions[index];
  else decisions[index] = { ...decisions[index], decision };
  show(index);
  save();
  if (isUndone) return;
  if (decision === "edit") cards[index].querySelector("textarea").focus();
  else move(cards[index], 1);
}

// The row as it is, so that `seqlens clean` can find it, and then as it should be.
function outcome(index) {
  const { line, source, target, suggestion, reason } = rows[index];
  const { decision, target: typed } = decisions[index];
  const row = [line, source, target];
  if (decision === "keep" || decision === "remove") return [...row, decision, "", ""];
  if (decision === "edit") return [...row, "change", source, typed ?? target];
  return [...row, "change", reason === "swapped columns" ? target : source, suggestion];
}

// As in core/spreadsheet.py, no text may be taken for a formula.
function cell(value) {
  let text = String(value);
  if (/^('*\s*[=+\-@]|'*[\t\r])/.test(text) && !/^-\d+(\.\d+)?$/.test(text)) text = `'${text}`;
  return /["\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function download() {
  const decided = Object.keys(decisions).map(outcome);
  decided.sort((first, second) => first[0] - second[0]);
  const header = ["line", "source", "target", "decision", "new_source", "new_target"];
  const lines = [header, ...decided].map((row) => `${row.map(cell).join("\t")}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "text/tab-separated-values" }));
  link.download = "decisions.tsv";
  link.click();
}

function filter(chosen) {
  for (const button of document.querySelectorAll("#reasons button")) {
    button.setAttribute("aria-pressed", button === chosen);
  }
  for (const card of cards) card.hidden = ![card.dataset.reason, ""].includes(chosen.dataset.reason);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const card = event.target.closest(".suspect");
  if (event.target.matches("textarea")) {
    if (event.key === "Escape") card.focus();
    return;
  }
  const step = { j: 1, k: -1 }[event.key.toLowerCase()];
  const decision = DECISIONS[event.key - 1];
  if (step) move(card, step);
  else if (decision && card) decide(cards.indexOf(card), decision);
  else return;
  event.preventDefault();
}

withStorage((storage) => (decisions = JSON.parse(storage.getItem(key)) ?? {}));
cards.forEach((card, index) => {
  show(index);
  for (const button of card.querySelectorAll("[data-decision]")) {
    button.onclick = () => decide(index, button.dataset.decision);
  }
  card.querySelector("textarea").oninput = (event) => {
    decisions[index].target = event.target.value;
    save();
  };
});
for (const button of document.querySelectorAll("#reasons button")) button.onclick = () => filter(button);
document.getElementById("download").onclick = download;
document.addEventListener("keydown", onKey);
addEventListener("beforeunload", (event) => {
  if (!isStored && Object.keys(decisions).length) event.preventDefault();
});
save();
