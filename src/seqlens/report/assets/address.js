// The chosen head and example are kept in the address, so that a view can be shared, and Back returns to the one before.
function addressOf(view, place) {
  const head = data.heads[view.head];
  const parts = { head: head?.id, example: data.maps.length ? view.example : undefined };
  if (view.meanOfHeads) parts.mean = 1;
  if (view.allHeads) parts.all = 1;
  const off = data.terms?.filter((_, term) => !view.terms[term]);
  if (off?.length) parts.off = off.join();
  parts.at = place;
  const given = Object.entries(parts).filter(([, value]) => value !== undefined);
  return `#${given.map((part) => part.join("=")).join("&")}`;
}

// What the address asks for. Whatever it leaves out, or names wrongly, is as the page opens.
function viewInAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const named = data.heads.findIndex(({ id }) => id === asked.get("head"));
  const head = named < 0 ? data.firstHead : named;
  const example = Number(asked.get("example"));
  const off = (asked.get("off") ?? "").split(",");
  return {
    head,
    step: data.heads[head]?.step,
    example: example in data.maps ? example : 0,
    meanOfHeads: asked.has("mean"),
    allHeads: asked.has("head") && asked.has("all"),
    terms: data.terms?.map((term) => !off.includes(term)),
  };
}

// The part of the page that a shared address opens at, if it names a view.
function placeInAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  if (asked.has("at")) return document.getElementById(asked.get("at"));
  if (asked.has("example")) return one("#examples");
  return asked.has("head") ? one("#heads") : null;
}

function writeAddress(address, replaces = false) {
  // A notebook's frame has no address of its own.
  if (location.href.startsWith("about:") || address === location.hash) return;
  history[replaces ? "replaceState" : "pushState"](null, "", address);
}
