// How the live page writes numbers, names and marked texts.
const model = data.model;
const SITE_NAMES = { cross: "cross-attention", encoder: "encoder self-attention", decoder: "decoder self-attention" };

const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const headName = (head) => `${head.site} layer ${head.layer}, head ${head.head}`;
const sentence = (text) => capitalised(text.replace(/\.?$/, "."));

// A whole sentence is seldom likelier than 1%, so small probabilities keep their digits.
function chance(logProb) {
  if (logProb === null) return "0%";
  const points = 100 * Math.exp(logProb);
  if (points >= 9.95) return percent(points / 100);
  if (points >= 0.001) return `${points.toPrecision(2)}%`;
  const exponent = Math.round(logProb / Math.LN10);
  return `10⁻${[...String(-exponent)].map((digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit]).join("")}`;
}

function marked(spans, kind = "") {
  if (spans.every(([text]) => !text)) return [html("span", { class: "nothing" })];
  const mark = (text) => html("mark", text ? { class: kind } : { class: `${kind} gap`, title: "Left out here" }, text);
  return spans.map(([text, differs]) => (differs ? mark(text) : text));
}

// Subwords mark the start of a word with ▁. Most tokens are whole words, so it is calmer to mark the others.
const JOINS_ON = /^(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])[\p{L}\p{N}]/u;
const JOIN_MARK = "·";

function pieceWriter(labels) {
  if (!labels.some((label) => label.startsWith("▁"))) return (label) => label;
  return (label, isFirst) => {
    if (label.startsWith("▁")) return label.slice(1) || "␣";
    return !isFirst && JOINS_ON.test(label) ? JOIN_MARK + label : label;
  };
}

const joinNote = (labels) =>
  labels.some((label) => label.startsWith(JOIN_MARK)) && "A dot marks a piece that continues a word.";

// A bar from 0 to 1. Each part is a share and a class.
function track(...parts) {
  const fills = parts.map(([share, kind = ""]) => html("i", { class: kind, style: `width: ${100 * share}%` }));
  return html("span", { class: "track", "aria-hidden": true }, fills);
}

// Null stands for a sentence that does not apply.
const joined = (...sentences) => sentences.filter(Boolean).join(" ");
