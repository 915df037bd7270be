// Every page works without this. It adds live updates, local times, copying and keys.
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

const kindOf = (node) => `${node.nodeName} ${node.id} ${node.classList?.[0]}`;

// The next sibling that can become `fresh`. Only an id is looked for beyond another id.
function counterpart(from, fresh) {
  for (let node = from; node; node = node.nextSibling) {
    if (kindOf(node) === kindOf(fresh)) return node;
    if (!fresh.tagName || (node.id && !fresh.id)) break;
  }
  return null;
}

// Nodes are changed where they stand, so what is open, scrolled, selected or half typed stays so.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!old.tagName) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
    else old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (["open", "aria-current"].includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  let next = old.firstChild;
  function dropUntil(kept) {
    while (next !== kept) {
      const gone = next;
      next = next.nextSibling;
      gone.remove();
    }
  }
  for (const child of [...fresh.childNodes]) {
    const same = counterpart(next, child);
    if (same) {
      dropUntil(same);
      next = same.nextSibling;
      patch(same, child);
    } else old.insertBefore(child, next);
  }
  dropUntil(null);
}

function applyToRun({ head, outline, steps, more }) {
  for (const html of [head, outline, ...steps.map((step) => step.html)]) {
    const fresh = parse(html).firstElementChild;
    const old = document.getElementById(fresh.id);
    if (old) patch(old, fresh);
    else document.querySelector(".turns").append(fresh);
  }
  if (more && !document.querySelector(".pager [rel=next]")) reload();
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
      const old = document.getElementById("live");
      // By now `last`, or a session's name, may stand for a newer session than the one that is shown.
      const address = (old?.dataset.address ?? location.pathname) + location.search;
      const fresh = parse(await (await fetch(address)).text()).getElementById("live");
      if (fresh) patch(old, fresh);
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
    source = new EventSource(`${feed}${feed.includes("?") ? "&" : "?"}after=${revision}`);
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
  const id = target.dataset?.copy;
  if (id === undefined) return;
  const source = id ? document.getElementById(id) : target.closest(".switched").querySelector(".typed.other");
  await navigator.clipboard.writeText(source.textContent);
  const label = (target.dataset.label ??= target.textContent);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = label), 3000);
});

// The page is never left, so a note outlives a refusal, and a server that is down or was restarted.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches(".feedback form")) return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form, event.submitter));
  const problem = form.querySelector("output");
  try {
    body.set("csrftoken", await (await fetch(new URL("../token", form.action))).text());
    const answer = await fetch(form.action, { method: "POST", body, redirect: "manual" });
    if (answer.status >= 400) {
      problem.value = `Not saved. ${answer.status === 409 ? await answer.text() : answer.statusText}`;
      return;
    }
  } catch {
    problem.value = "Not saved: the inspector does not answer. Start it, and press the button again.";
    return;
  }
  form.parentElement.open = false;
  await reload();
  if (!form.parentElement.open) form.reset();
});

// The outline has every step, also those on other pages.
const STEP_LINKS = ".outline li > a";
const linkTo = (id) => document.querySelector(`${STEP_LINKS}[href$="#${CSS.escape(id)}"]`);

// The step that the address names, while it is in sight, or else the one at the top.
function currentLink() {
  const named = document.querySelector(".turn:target");
  const box = named?.getBoundingClientRect();
  if (box && box.bottom > 0 && box.top < innerHeight) return linkTo(named.id);
  const turn = [...document.querySelectorAll(".turn")].findLast((other) => other.getBoundingClientRect().top < 40);
  return turn ? linkTo(turn.id) : null;
}

function markCurrent() {
  const link = currentLink();
  document.querySelector(".outline [aria-current]")?.removeAttribute("aria-current");
  if (!link) return;
  link.setAttribute("aria-current", "step");
  const list = link.closest("ol");
  const offset = link.getBoundingClientRect().top - list.getBoundingClientRect().top;
  if (offset < 0 || offset > list.clientHeight - link.offsetHeight) list.scrollTop += offset - list.clientHeight / 2;
}

function move(forwards, wanted) {
  const links = [...document.querySelectorAll(STEP_LINKS)];
  const current = currentLink();
  const at = current ? links.indexOf(current) : links.findIndex((link) => link.matches("[href^='#']")) - 0.5;
  const ahead = links.filter((_, index) => (forwards ? index > at : index < at));
  const link = (forwards ? ahead : ahead.reverse()).find((other) => other.matches(wanted));
  if (link) location.replace(link.href);
}

function turnToNamedStep() {
  const id = location.hash.slice(1);
  const link = id && !document.getElementById(id) && linkTo(id);
  if (link) location.replace(link.href);
}

const MOVES = { j: [true, "*"], k: [false, "*"], n: [true, ":has(.finding)"], p: [false, ":has(.finding)"] };

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), textarea, select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Escape") document.querySelector(".picture :checked")?.click();
  else if (event.key in MOVES) move(...MOVES[event.key]);
});

for (const name of ["load", "hashchange", "scrollend"]) addEventListener(name, markCurrent);

addEventListener("hashchange", turnToNamedStep);

turnToNamedStep();
localise(document);
const live = document.querySelector("[data-feed]");
if (live) follow(live.dataset);
