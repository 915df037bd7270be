// Sends a test's requests to its session. The hooks lie below `fetch` and `http.request`, so it
// does not matter when a client was built, or which of those functions it holds on to.
"use strict";
const { AsyncLocalStorage } = require("node:async_hooks");
const { ChildProcess } = require("node:child_process");
const { subscribe } = require("node:diagnostics_channel");
const http = require("node:http");
const { URL } = require("node:url");
const { divertAgents, diverted, isIgnored } = require("./divert.cjs");
const { realGlobal } = require("./runners.js");

/**
 * `refusals` say why requests were stopped here.
 * @typedef {import("./divert.cjs").Detour & {id: string, runsAlone: () => boolean,
 *   refusals: string[]}} Route
 */

const DISPATCHERS = [1, 2].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));

/**
 * jest loads this module anew for each file, while the hooks stay.
 * @type {{context: AsyncLocalStorage<Route>, running: Set<Route>, origins: Set<string>,
 *   hooked: WeakSet<object>}}
 */
const { context, running, origins, hooked } = (realGlobal[Symbol.for("tracer-client.routing.1")] ??=
  { context: new AsyncLocalStorage(), running: new Set(), origins: new Set(), hooked: new WeakSet() });

/**
 * Runs a test's body. What it starts keeps the route for good, so a late call meets a finished
 * session and goes nowhere.
 * @param {Route} route
 * @param {() => unknown} body
 */
async function routed(route, body) {
  hook();
  origins.add(route.server.origin);
  running.add(route);
  try {
    await context.run(route, body);
  } finally {
    running.delete(route);
  }
}

/** A server or a queue that was started before the test works for it, but outside its context. */
function currentRoute() {
  const own = context.getStore();
  if (own) return own;
  const alone = [...running].filter((route) => route.runsAlone());
  return alone.length === 1 ? alone[0] : undefined;
}

function hook() {
  // Node loads undici, and sets the dispatcher, when one of its classes is first asked for.
  void realGlobal.Response;
  // On each test, since the application may have set another dispatcher.
  for (const dispatcher of DISPATCHERS.map((key) => realGlobal[key])) {
    if (dispatcher && !hooked.has(dispatcher)) hookDispatcher(dispatcher);
  }
  if (hooked.has(http.Agent)) return;
  hooked.add(http.Agent);
  divertAgents(currentRoute);
  hookChildren();
  subscribe("undici:request:create", refuseBypass);
}

/** @param {any} dispatcher */
function hookDispatcher(dispatcher) {
  hooked.add(dispatcher);
  const usual = dispatcher.dispatch.bind(dispatcher);
  dispatcher.dispatch = (/** @type {any} */ options, /** @type {unknown} */ handler) => {
    const origin = options.path?.startsWith("/") && options.origin && new URL(options.origin).origin;
    // Tracer judges a pooled connection by its first request, so all take the absolute form.
    if (origins.has(origin)) return usual({ ...options, path: origin + options.path }, handler);
    return usual(diverted(currentRoute(), dispatcher, options), handler);
  };
}

/** MCP clients start a server with few variables, and `tracer mcp` needs this one. */
function hookChildren() {
  const prototype = /** @type {any} */ (ChildProcess.prototype);
  const usual = prototype.spawn;
  prototype.spawn = function (/** @type {{envPairs?: string[]}} */ options) {
    const [route, pairs] = [currentRoute(), options.envPairs];
    if (!route || !pairs) return usual.call(this, options);
    const others = pairs.filter((pair) => !pair.startsWith("TRACER_URL="));
    return usual.call(this, { ...options, envPairs: [...others, `TRACER_URL=${route.server.href}`] });
  };
}

/**
 * A dispatcher of the client's own cannot be redirected, but its request can be stopped.
 * @param {any} message
 */
function refuseBypass({ request }) {
  const route = currentRoute();
  if (!route || !request.origin || origins.has(new URL(request.origin).origin)) return;
  if (isIgnored(route, request.origin)) return;
  const refusal =
    `A request to ${request.origin} was stopped, since its own undici dispatcher would take it ` +
    "past Tracer. Leave the dispatcher out in tests, or use a base URL under recording.url.";
  route.refusals.push(refusal);
  (request.onError ?? request.onResponseError).call(request, new Error(refusal));
}

module.exports = { currentRoute, routed };
