// Users' text reaches the page only through `append`, which makes text nodes and never parses markup.
const data = JSON.parse(document.getElementById("data").textContent);
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const range = (length) => Array.from({ length }, (_, index) => index);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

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

function note(text) {
  return html("p", { class: "small" }, text);
}

function percent(fraction) {
  if (fraction > 1e-6 && fraction < 0.005) return "<1%";
  return fraction >= 0.995 && fraction < 1 - 1e-6 ? ">99%" : `${Math.round(100 * fraction)}%`;
}

function press(buttons, chosen) {
  buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
}

// The inverse of `_packed` in page_data.py.
function unpack(packed) {
  const bytes = atob(packed);
  return new Float32Array(bytes.length).map((_, index) => (bytes.charCodeAt(index) / 255) ** 2);
}

// One head's weights, row by row, or the mean of all heads.
function weightsOf(map, head) {
  map.unpacked ??= unpack(map.weights);
  const size = map.source.length * map.outputs.length;
  if (head !== "mean") return map.unpacked.subarray(head * size, (head + 1) * size);
  const mean = new Float32Array(size);
  map.unpacked.forEach((weight, index) => (mean[index % size] += weight / data.heads.length));
  return mean;
}

const ruler = document.createElement("canvas").getContext("2d");

function widest(labels, fontSize) {
  ruler.font = `${fontSize}px ${getComputedStyle(document.body).fontFamily}`;
  return Math.max(...labels.map((label) => ruler.measureText(label).width));
}
