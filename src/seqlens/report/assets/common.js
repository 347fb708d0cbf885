// Users' text reaches the page only through `append`, which makes text nodes and never parses markup.
const data = JSON.parse(document.getElementById("data").textContent);
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const range = (length) => Array.from({ length }, (_, index) => index);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat());
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function note(...text) {
  return html("p", { class: "small" }, text);
}

// These two write numbers as text.py does.
function percent(fraction) {
  if (fraction > 1e-6 && fraction < 0.005) return "<1%";
  return fraction >= 0.995 && fraction < 1 - 1e-6 ? ">99%" : `${Math.round(100 * fraction)}%`;
}

function signed(value, digits = 2) {
  return (value < 0 ? "−" : "+") + Math.abs(value).toFixed(digits + (Math.abs(value) < 10 ** (1 - digits)));
}

function press(buttons, isPressed) {
  buttons.forEach((button, index) => button.setAttribute("aria-pressed", isPressed(button, index)));
}

const ruler = document.createElement("canvas").getContext("2d");
const fontFamily = getComputedStyle(document.body).fontFamily;

function widest(labels, fontSize) {
  ruler.font = `${fontSize}px ${fontFamily}`;
  return largest([0, ...labels.map((label) => ruler.measureText(label).width)]);
}
