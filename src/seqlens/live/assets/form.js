// A box for each part of the model's input. A saved page has plain text in their place.
const LONG_INPUT = 90; // characters, from which the type is smaller
const AS_TYPED = { autocapitalize: "off", autocorrect: "off", spellcheck: false };

function fieldTitle(part) {
  if (part === "features") return "Features";
  if (part === "second_source") return "Second input";
  return model.continues && !data.saved ? "Start of a text" : "Input";
}

function placeholderOf(part) {
  if (part === "features") return "Tags, with ; between them";
  return model.sourceUnits === "characters" ? "Type a word" : "Type here";
}

function fieldOf(part, text) {
  const title = html(data.saved ? "h2" : "label", { class: "eyebrow", for: part }, fieldTitle(part));
  const box = { id: part, class: `typed ${part}`, dir: "auto" };
  const typing = { ...box, ...AS_TYPED, rows: 1, placeholder: placeholderOf(part) };
  const field = html("div", {}, title, data.saved ? html("p", box, text) : html("textarea", typing, text));
  if (part === "source" && model.prefix) {
    field.append(note("The model reads “", html("bdi", {}, model.prefix), "” first."));
  }
  if (part === "features" && model.tags.length && !data.saved) {
    const tags = html("p", {}, model.tags.join(", "));
    field.append(html("details", { class: "small" }, html("summary", {}, "Tags that the model knows"), tags));
  }
  return field;
}

const typedTexts = () => all(".typed").map((box) => box.value ?? box.textContent);

function fitBoxes() {
  document.body.classList.toggle("is-long", typedTexts().join("").length > LONG_INPUT);
  for (const box of all("textarea")) {
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight + 2}px`;
  }
}

function setUpForm(onChange) {
  const first = data.examples[0] ?? [];
  one("#fields").replaceChildren(...model.parts.map((part, index) => fieldOf(part, first[index] ?? "")));
  one("#form-foot").hidden = Boolean(data.saved);
  one("#beam").onchange = onChange;
  for (const box of all("textarea")) {
    box.oninput = onChange;
    // Shift and Enter make a new line.
    box.onkeydown = (event) => {
      if (event.key === "Enter" && !event.shiftKey && !event.isComposing) event.preventDefault();
    };
  }

  let example = 0;
  one("#another").hidden = data.examples.length < 2;
  one("#another").onclick = () => {
    example = (example + 1) % data.examples.length;
    all("textarea").forEach((box, index) => (box.value = data.examples[example][index]));
    onChange();
  };
}
