// Node's fetch, http and https ignore the proxy variables before version 24, and so does any agent
// of the application's own. This diverts them, so that hard-coded URLs are captured too. It is loaded
// into each Node process that Tracer wraps, and into each worker thread of a test.
"use strict";
const { AsyncLocalStorage } = require("node:async_hooks");
const net = require("node:net");
const { URL } = require("node:url");
const { getEnvironmentData } = require("node:worker_threads");
const { SESSION, carryIntoServers, divertAgents, divertChildren, diverted } =
  require("./divert.cjs");
const { followOrigins } = require("./frames.cjs");
const { guard } = require("./guard.cjs");
const { divertHttp2 } = require("./http2.cjs");

/** @typedef {import("./divert.cjs").Detour} Detour */

/** @type {any} */
const global = globalThis;
/** @type {any} */
const ofTests = getEnvironmentData("tracer-client.workers");
/** @type {AsyncLocalStorage<string>} */
const carried = new AsyncLocalStorage();
const LOADED = Symbol.for("tracer-client.preloaded");

/** @param {{url: string, ignored: string[], among?: string[]}} told @returns {Detour} */
function detourTo({ url, ignored, among }) {
  const server = new URL(url);
  // A session's URL ends in its name, which the proxy takes as a login.
  const name = carried.getStore() ?? server.pathname.split("/").pop();
  const login = `Basic ${Buffer.from(`${name}:tracer`).toString("base64")}`;
  server.pathname = server.pathname.replace(/[^/]+$/, `${name}`);
  /** @type {Record<string, string>} */
  const headers = name ? { "proxy-authorization": login } : {};
  if (carried.getStore()) headers[SESSION] = `${name}`;
  const others = among?.map((each) => detourTo({ url: each, ignored }));
  return { server, headers, ignored, among: others, byVariables: !ofTests };
}

const { TRACER_URL: url, TRACER_IGNORED_HOSTS: ignored = "" } = process.env;
const ofTheProcess = url && { url, ignored: ignored.split(",") };

/** A test's worker follows the test that is running. */
function ofTheWorker() {
  const length = Atomics.load(new Int32Array(ofTests.board, 0, 1), 0);
  const now = length ? JSON.parse(Buffer.from(ofTests.board, 4, length).toString()) : null;
  return ofTests.stays ? ofTests.first : (now ?? ofTests.first);
}

/** Tracer's client for Node tests routes a running test by itself. */
function current() {
  const told = (ofTests && ofTheWorker()) || ofTheProcess;
  return told && !global[Symbol.for("tracer-client.routing.2")]?.routes() ? detourTo(told) : undefined;
}

/** @param {Function} original */
function divertFetch(original) {
  const through = (/** @type {any} */ own) => ({
    get isMockActive() {
      return (own ?? usualDispatcher()).isMockActive;
    },
    /** @param {unknown} options @param {unknown} handler */
    dispatch(options, handler) {
      const dispatcher = own ?? usualDispatcher();
      const ofTheProgram = isNodesOwn(dispatcher) ? {} : dispatcher;
      return dispatcher.dispatch(diverted(current(), ofTheProgram, options), handler);
    },
  });
  global.fetch = function fetch(/** @type {any} */ input, /** @type {any} */ init) {
    return original(input, { ...init, dispatcher: through(init?.dispatcher) });
  };
}

/**
 * From version 24, Node starts with a dispatcher that reads the proxy variables, and only Node's
 * bundle names that class in this way. Its requests are diverted as those of older versions are.
 * @param {object} dispatcher
 */
const isNodesOwn = (dispatcher) =>
  `${dispatcher.constructor}`.includes('(this, "EnvHttpProxyAgent")');

function usualDispatcher() {
  const version = parseInt(process.versions.undici ?? "", 10) >= 8 ? 2 : 1;
  return global[Symbol.for(`undici.globalDispatcher.${version}`)];
}

/** Undoes what is set for programs that no preload diverts. */
function putBaseUrlsBack() {
  const swapped = process.env.TRACER_BASE_URLS ?? "";
  for (const [, name, ours, own] of swapped.matchAll(/(\S+) (\S+) (\S+)/g)) {
    if (process.env[name] !== ours) continue;
    if (own === "-") delete process.env[name];
    else process.env[name] = own;
  }
}

/** Tells Tracer of each port that is served here, so that a test's requests to it name the test. */
function announceServers() {
  const [usual, { hostname, port, pathname }] = [net.Server.prototype.listen, new URL(`${url}`)];
  /** @this {net.Server} @param {any[]} args */
  net.Server.prototype.listen = function (...args) {
    this.prependOnceListener("listening", () => {
      const own = /** @type {any} */ (this.address())?.port;
      const told = `POST ${pathname}/_tracer/apps/${own} HTTP/1.0\r\nHost: localhost\r\n\r\n`;
      if (own) net.connect(Number(port), hostname).on("error", () => {}).resume().unref().write(told);
    });
    return usual.apply(this, /** @type {any} */ (args));
  };
}

/** A child that a request causes belongs to that request's session. */
function carryIntoChildren() {
  const own = `${url}`.split("/").pop();
  divertChildren(process, (options) => {
    const session = carried.getStore();
    const envPairs = session && options.envPairs?.map((pair) => pair.replaceAll(`${own}`, session));
    return envPairs ? { ...options, envPairs } : options;
  });
}

// A test's worker may get both the client's copy of this file and Tracer's own.
if ((ofTests || ofTheProcess) && !global[LOADED]) {
  global[LOADED] = true;
  if (global.fetch) divertFetch(global.fetch);
  putBaseUrlsBack();
  followOrigins();
  divertAgents(current);
  divertHttp2(current);
  guard(current);
  carryIntoServers((session, handle) => carried.run(session, handle));
  if (url?.includes("/_session/")) {
    announceServers();
    carryIntoChildren();
  }
}
