// The form for trying a step again. The server builds the request, and holds the keys.
"use strict";

(() => {
  const form = document.getElementById("try");
  if (!form) return;
  const button = form.querySelector("button.primary");
  const [where, warnings, problem, variants] = ["where", "warnings", "problem", "variants"].map((id) =>
    document.getElementById(id),
  );
  let shown = "";
  let sending = false;
  let edits = 0;
  let timer;

  // A text area turns every line ending into "\n", which is no edit.
  const isEdited = (field) => field.value !== field.defaultValue.replace(/\r\n?/g, "\n");

  function post(action) {
    const changed = [...form.querySelectorAll("textarea")].filter(isEdited);
    const { model, upstream, protocol } = form.elements;
    const body = JSON.stringify({
      model: model && isEdited(model) ? model.value : "",
      upstream: upstream.value,
      protocol: protocol?.value,
      texts: Object.fromEntries(changed.map((field) => [field.name, field.value])),
      cleared: [...form.querySelectorAll(".flag input:not(:checked)")].map((flag) => flag.name),
      shown,
    });
    // The server judges by the origin. Without a cookie, the form also outlives a restart.
    const headers = { "content-type": "application/json" };
    return fetch(`${form.action}/${action}`, { method: "POST", credentials: "omit", headers, body });
  }

  function say(element, text) {
    element.textContent = text ?? "";
    element.hidden = !text;
  }

  function show(reply) {
    say(problem, reply.problem);
    if (!reply.where) return;
    shown = reply.where.url;
    const address = Object.assign(document.createElement("code"), { textContent: shown });
    where.replaceChildren("Goes to ", address, ". ", reply.where.notes.join(" "));
    say(warnings, reply.where.warnings.join("\n"));
  }

  const unreachable = { problem: "Tracer did not answer. Is tracer ui still running?" };

  async function preview() {
    const seen = edits;
    const reply = await post("where").then((response) => response.json()).catch(() => unreachable);
    if (seen !== edits) return;
    show(reply);
    button.disabled = sending || !shown;
  }

  async function* lines(response) {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let piece; !(piece = await reader.read()).done; ) {
      const whole = (rest + piece.value).split("\n");
      rest = whole.pop();
      yield* whole.map((line) => JSON.parse(line));
    }
    if (rest) yield JSON.parse(rest);
  }

  async function follow(action, card) {
    for await (const line of lines(await post(action))) {
      show(line);
      if (!line.html) continue;
      const fresh = document.createRange().createContextualFragment(line.html).firstElementChild;
      // An answer that ended while the page was loading is listed already.
      document.getElementById(fresh.id)?.remove();
      // The button stays where it is, or a click that spans two words would be lost.
      if (card) patch(card, fresh);
      else {
        variants.prepend((card = fresh));
        card.scrollIntoView({ block: "nearest" });
      }
    }
  }

  variants.addEventListener("click", ({ target }) => {
    if (target.dataset.cancel) post(`${target.dataset.cancel}/cancel`).catch(() => show(unreachable));
  });

  form.addEventListener("input", ({ target }) => {
    if (target.matches("textarea, .filters input")) target.classList.toggle("edited", isEdited(target));
    // What the page says of the address is out of date until the server has answered.
    if (target.matches("select")) {
      [shown, button.disabled] = ["", true];
      where.replaceChildren();
    }
    edits += 1;
    clearTimeout(timer);
    timer = setTimeout(preview, target.matches("select") ? 0 : 300);
  });

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    sending = button.disabled = true;
    await follow("send").catch(() => show(unreachable));
    sending = false;
    button.disabled = !shown;
  });

  const texts = form.querySelector(".texts");
  texts.scrollTop = texts.scrollHeight;
  preview();
  for (const card of variants.querySelectorAll("[data-follow]")) {
    follow(`${card.dataset.follow}/follow`, card).catch(() => show(unreachable));
  }
})();
