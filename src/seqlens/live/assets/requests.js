// Getting a view: from the server, or from those that a saved page holds.
const TIMEOUT_MS = 120_000;

async function fetchView(request) {
  if (data.saved) return request.removed.length ? data.saved.knockouts[request.removed[0]] : data.saved.view;
  let response;
  try {
    response = await fetch("view", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
  } catch {
    throw new Error("The server does not answer. It may have been stopped.");
  }
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  if (typeof body?.detail === "string") throw new Error(body.detail);
  throw new Error(`The server failed, with status ${response.status}.`);
}

// One request is under way at a time, so answers come in order and quick typing cannot flood the server.
// Of the requests that are made meanwhile, only the last is sent.
function makeAsker({ onView, onError, onBusy }) {
  let waiting = null;
  let isBusy = false;
  let cancellations = 0;

  async function sendAll() {
    onBusy((isBusy = true));
    try {
      while (waiting) {
        const request = waiting;
        const before = cancellations;
        waiting = null;
        const outcome = await fetchView(request).catch((error) => error);
        if (cancellations !== before) continue;
        if (!(outcome instanceof Error)) await onView(outcome);
        else if (!waiting) onError(outcome.message);
      }
    } finally {
      onBusy((isBusy = false));
    }
  }

  return {
    ask(request) {
      waiting = request;
      if (!isBusy) sendAll();
    },
    cancel() {
      waiting = null;
      cancellations++;
    },
  };
}
