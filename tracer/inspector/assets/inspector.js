// Every page works without this. It adds live updates, local times, copying and one shortcut.
"use strict";

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  localise(template.content);
  return template.content;
}

// What the reader has opened, scrolled, typed or focused survives the swap.
function swap(old, fresh) {
  const kept = "details, .scroll, .waterfall, textarea, summary, a, button";
  const pairs = [];
  for (const selector of kept.split(", ")) {
    const after = fresh.querySelectorAll(selector);
    old.querySelectorAll(selector).forEach((was, index) => {
      if (after[index]?.className === was.className) {
        pairs.push([was, after[index], was.scrollTop, was === document.activeElement]);
      }
    });
  }
  old.replaceWith(fresh);
  for (const [was, now, scrolled, focused] of pairs) {
    if (was.open) now.open = true;
    if (was.tagName === "TEXTAREA") now.value = was.value;
    if (scrolled) now.scrollTop = scrolled;
    if (focused) now.focus({ preventScroll: true });
  }
}

function applyToRun({ run, head, steps }) {
  swap(document.getElementById(run.id), parse(head).firstElementChild);
  for (const step of steps) {
    const [old, fresh] = [document.getElementById(step.id), parse(step.html).firstElementChild];
    if (old) swap(old, fresh);
    else document.querySelector("article.run").append(fresh);
  }
}

let loading = false;
let stale = false;
async function reload() {
  stale = true;
  if (loading) return;
  loading = true;
  try {
    while (stale) {
      stale = false;
      const fresh = parse(await (await fetch(location.href)).text()).getElementById("live");
      if (fresh) swap(document.getElementById("live"), fresh);
      await new Promise((resolve) => setTimeout(resolve, 300));
    }
  } finally {
    loading = false;
  }
}

function follow({ feed, revision }) {
  let source;
  // A browser has few connections to one host, so hidden tabs give theirs up.
  function connect() {
    source?.close();
    if (document.hidden) return;
    source = new EventSource(`${feed}?after=${revision}`);
    source.onmessage = (event) => {
      revision = event.lastEventId;
      const change = JSON.parse(event.data);
      if (change.run) applyToRun(change);
      else reload();
    };
  }
  document.addEventListener("visibilitychange", connect);
  connect();
}

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset?.copy) return;
  await navigator.clipboard.writeText(document.getElementById(target.dataset.copy).textContent);
  target.textContent = "Copied";
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

localise(document);
const live = document.querySelector("[data-feed]");
if (live) follow(live.dataset);
