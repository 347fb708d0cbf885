// A group of many buttons is one stop of the Tab key, and the arrow keys move within it.
function makeTabStop(group, button) {
  group.querySelectorAll("button").forEach((other) => (other.tabIndex = other === button ? 0 : -1));
}

// `neighbour` gives the button to which a key leads from another, if there is one.
function useArrowKeys(group, neighbour) {
  group.addEventListener("focusin", ({ target }) => target.matches("button") && makeTabStop(group, target));
  group.addEventListener("keydown", (event) => {
    if (!/^(Arrow|Home$|End$)/.test(event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    neighbour(event.target, event.key)?.focus();
  });
}
