// Keeps a card for each paused request, and sends its commands. A card is never redrawn, so a
// draft in one outlasts whatever happens to the others.
const { url } = document.getElementById("stepper").dataset;
const [pauses, state, decided] = ["pauses", "state", "decided"].map((id) => document.getElementById(id));

function tell(text, title) {
  state.textContent = text;
  document.title = `${title} · Tracer`;
}

function show({ waiting, decided: log }) {
  const cards = new Map([...pauses.children].map((card) => [Number(card.dataset.id), card]));
  for (const { id, abandoned, html } of waiting) {
    if (!cards.has(id)) pauses.insertAdjacentHTML("beforeend", html);
    (cards.get(id) ?? pauses.lastElementChild).querySelector(".abandoned").hidden = !abandoned;
    cards.delete(id);
  }
  for (const card of cards.values()) card.remove();
  // So Enter steps, as it does at the prompt.
  if (document.activeElement === document.body) pauses.querySelector("button")?.focus({ preventScroll: true });

  const count = waiting.length;
  if (count) tell(count > 1 ? `${count} requests are waiting.` : "1 request is waiting.", `(${count}) Paused`);
  else tell("Waiting for the application's next request.", "Step");
  const line = ([id, title, command]) =>
    Object.assign(document.createElement("li"), { textContent: `Request ${id}, ${title}: ${command}` });
  decided.querySelector("ul").replaceChildren(...log.map(line));
  decided.hidden = !log.length;
}

// A text area changes line endings, so what was not touched is taken from the recording.
function typed(area, recorded) {
  return area.value === area.defaultValue.replace(/\r\n?/g, "\n") ? recorded : area.value;
}

function callOf(fields) {
  const [name, args] = [fields.elements.tool.value.trim(), fields.elements.arguments.value];
  try {
    if ("json" in fields.dataset) JSON.parse(args);
  } catch {
    throw new Error(`The arguments of ${name} are not JSON. To serve broken ones, use the fault bad-args.`);
  }
  return { id: fields.dataset.id || null, name, args };
}

function answerOf(form) {
  const { reasoning, usage, ...recorded } = JSON.parse(form.dataset.answer);
  const { text, refusal, finish } = form.elements;
  const calls = [...form.querySelectorAll(".call")].map(callOf);
  return {
    reasoning,
    usage,
    text: typed(text, recorded.text) || null,
    refusal: (refusal && typed(refusal, recorded.refusal)) || null,
    tool_calls: calls.length ? calls : null,
    finish_reason: finish?.checked ? recorded.finish_reason : null,
  };
}

const details = {
  edit: (form) => ({ answer: answerOf(form) }),
  fault: (form) => ({ fault: form.elements.fault.value }),
  until(form) {
    const stop = form.elements.stop.value.trim();
    return /^\d+$/.test(stop) ? { step: Number(stop) } : { tool: stop || null };
  },
};

pauses.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [form, card] = [event.target, event.target.closest(".pause")];
  const [{ action }, problem] = [form.dataset, card.querySelector(".problem")];
  if (card.ariaBusy) return;
  card.ariaBusy = "true";
  problem.hidden = true;
  try {
    const body = JSON.stringify({ action, id: Number(card.dataset.id), ...details[action]?.(form) });
    // Cookies know no ports, so another inspector's would fail Datasette's check of this request.
    const reply = await fetch(`${url}/decide`, { method: "POST", body, credentials: "omit" });
    if (!reply.ok) throw new Error(await reply.text());
  } catch (error) {
    Object.assign(problem, { textContent: error.message, hidden: false });
    card.ariaBusy = null;
  }
});

pauses.addEventListener("click", ({ target }) => {
  const [card, form] = [target.closest(".pause"), target.closest("form")];
  if (target.dataset.opens) {
    card.querySelector(".problem").hidden = true;
    for (const button of card.querySelectorAll("[data-opens]")) {
      const open = button === target && button.ariaExpanded === "false";
      const panel = card.querySelector(`[data-action=${button.dataset.opens}]`);
      [button.ariaExpanded, panel.hidden] = [String(open), !open];
      if (open) panel.querySelector("input, textarea")?.focus();
    }
  } else if ("add" in target.dataset) {
    form.querySelector(".calls").append(form.querySelector("template").content.cloneNode(true));
    form.querySelector(".call:last-child input").focus();
  } else if ("remove" in target.dataset) {
    target.closest(".call").remove();
  }
});

// This stays open in a hidden tab, whose title then shows that a request is waiting.
const source = new EventSource(`${url}/feed`);
source.onmessage = (event) => show(JSON.parse(event.data));
source.onerror = () => {
  pauses.replaceChildren();
  tell("The replay has ended. Its result is in the terminal.", "Ended");
};
