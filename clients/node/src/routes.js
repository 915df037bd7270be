// Sends a test's requests to its session. The hooks lie below `fetch` and `http.request`, so it
// does not matter when a client was built, or which of those functions it holds on to.
"use strict";
const { AsyncLocalStorage } = require("node:async_hooks");
const { subscribe } = require("node:diagnostics_channel");
const http = require("node:http");
const { URL } = require("node:url");
const { runInThisContext } = require("node:vm");
const { leadChildren, leadWorkers, tellWorkers } = require("./children.js");
const { carryIntoServers, divertAgents, diverted, isIgnored } = require("./divert.cjs");
const { followOrigins } = require("./frames.cjs");
const { LOCAL, guard } = require("./guard.cjs");
const { divertHttp2 } = require("./http2.cjs");
const { letModelCallsPastMsw } = require("./msw.js");

/**
 * `refusals` say why requests were stopped here, and `env` leads a child process to the session.
 * @typedef {import("./divert.cjs").Detour & {id: string, refusals: string[],
 *   env: Record<string, string>, providers: string[]}} Route
 */

/**
 * A frame is a test's body or a hook, while it runs. One with no route reaches the network as usual.
 * @typedef {object} Frame
 * @property {import("./runners").Test} test The test or the suite that it belongs to.
 * @property {Route} [route]
 * @property {boolean} [isHook] What a hook starts, such as a server, later works for the tests.
 * @property {boolean} [isBusy] This hook is a fixture's set-up, which runs within a test's body.
 */

// jest runs each file in a sandbox with copies of the globals, but Node's own code reads the real ones.
const realGlobal = runInThisContext("globalThis");
const DISPATCHERS = [1, 2].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));

/**
 * jest loads this module anew for each file, while the hooks stay. `hush` takes the telemetry that
 * comes outside any session, as exporters send a replayed test's spans some seconds later.
 * `fallback` takes what no frame does, and a child whose command matches `apart` is not led.
 * @type {{context: AsyncLocalStorage<Frame>, running: Set<Frame>, origins: Set<string>,
 *   hooked: WeakSet<object>, telemetry?: RegExp, hush?: Route, fallback?: Route, apart?: RegExp}}
 */
const state = (realGlobal[Symbol.for("tracer-client.routing.2")] ??= {
  context: new AsyncLocalStorage(),
  running: new Set(),
  origins: new Set(),
  hooked: new WeakSet(),
  routes: () => Boolean(currentRoute()),
});
const { context, running, origins, hooked } = state;

/**
 * Runs a frame. What a test starts keeps the route for good, so a late call meets a finished
 * session and goes nowhere.
 * @template T @param {Frame} frame @param {() => T} body
 */
async function routed(frame, body) {
  if (frame.route) hook(frame.route);
  running.add(frame);
  tellWorkers(routeOf(undefined));
  try {
    return await context.run(frame, body);
  } finally {
    running.delete(frame);
    tellWorkers(routeOf(undefined));
  }
}

/** @param {Route} fallback @param {RegExp} apart */
function routeOutsideTests(fallback, apart) {
  Object.assign(state, { fallback, apart });
  hook(fallback);
}

/** @param {Frame} frame */
const placeOf = ({ test }) => `${[test.file, ...test.titles].join("\0")}\0`;

/**
 * A server or a queue that was started before a test works for it, but outside its context.
 * @param {Frame | undefined} own
 * @returns {Route | undefined}
 */
function routeOf(own) {
  if (own && (!own.isHook || own.isBusy)) return own.route;
  const inside = [...running].filter((each) => !own || placeOf(each).startsWith(placeOf(own)));
  const places = inside.map(placeOf);
  const leaves = inside.filter(
    (_, n) => !places.some((p) => p !== places[n] && p.startsWith(places[n])),
  );
  const alive = leaves.filter((each) => !each.test.hasFailed());
  const latest = new Map((alive.length ? alive : leaves).map((each) => [placeOf(each), each]));
  const [first, ...others] = latest.values();
  if (!first || (own && first.isHook && placeOf(first) === placeOf(own))) return own?.route;
  if (!others.length && first.test.runsAlone()) return first.route;
  const among = [first, ...others].flatMap((each) => each.route ?? []);
  return among[0] && { ...among[0], among };
}

/** @param {string} [url] */
function currentRoute(url) {
  const own = context.getStore();
  const route = routeOf(own) ?? state.fallback;
  const isLate = !route || route.among || ![...running].some((each) => each.route === route);
  if (!(url && isLate && state.telemetry)) return route;
  const { host, hostname, pathname } = new URL(url);
  const lines = ["POST", "PUT", "PATCH", "GET"].map(
    (m) => `${m} ${host}${pathname.replace(/\/$/, "")}`,
  );
  if (!lines.some((line) => state.telemetry?.test(line))) return route;
  // A test that is not wrapped may be about what it sends to a collector of its own.
  const isItsOwn = !route && own && !own.isHook && running.has(own) && LOCAL.test(hostname);
  return isItsOwn ? undefined : state.hush;
}

/** @param {Route} route */
function hook(route) {
  origins.add(route.server.origin);
  followOrigins();
  // Node loads undici, and sets the dispatcher, when one of its classes is first asked for.
  void realGlobal.Response;
  // On each test, since the application may have set another dispatcher.
  for (const dispatcher of DISPATCHERS.map((key) => realGlobal[key])) {
    if (dispatcher && !hooked.has(dispatcher)) hookDispatcher(dispatcher);
  }
  letModelCallsPastMsw(currentRoute);
  if (hooked.has(http.Agent)) return;
  hooked.add(http.Agent);
  divertAgents(currentRoute);
  divertHttp2(currentRoute);
  guard(currentRoute);
  leadChildren((command) => (state.apart?.test(command) ? undefined : currentRoute()));
  carryIntoServers((id, handle) => {
    const frame = [...running].findLast((each) => each.route?.id === id);
    return frame ? context.run({ ...frame, isHook: false }, handle) : handle();
  });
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
    const route = currentRoute(origin ? origin + options.path : undefined);
    return usual(diverted(route, dispatcher, options), handler);
  };
}

/**
 * A dispatcher of the client's own cannot be redirected, but its request can be stopped.
 * @param {any} message
 */
function refuseBypass({ request }) {
  if (!request.origin || origins.has(new URL(request.origin).origin)) return;
  const route = currentRoute(new URL(request.path, request.origin).href);
  if (!route || route === state.hush || route.among || isIgnored(route, request.origin)) return;
  const refusal =
    `A request to ${request.origin} was stopped, since its own undici dispatcher would take it ` +
    "past Tracer. Leave the dispatcher out in tests, or use a base URL under recording.url.";
  route.refusals.push(refusal);
  (request.onError ?? request.onResponseError).call(request, new Error(refusal));
}

// A pool of workers may be started as its module is imported.
if (!hooked.has(running))
  leadWorkers(currentRoute, () => context.getStore()?.test.runsAlone() === false);
hooked.add(running);

module.exports = { currentRoute, realGlobal, routeOutsideTests, routed, state };
