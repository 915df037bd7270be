// Node's fetch, http and https ignore the proxy variables before version 24, and so does any agent
// of the application's own. This diverts them, so that hard-coded URLs are captured too.
"use strict";
const fs = require("node:fs");
const path = require("node:path");

// The client's file lies in the one place in a wheel, and in the other in a checkout.
const places = ["divert.cjs", "../../clients/node/src/divert.cjs"];
const { divertAgents, diverted } = require(
  places.map((place) => path.join(__dirname, place)).find(fs.existsSync),
);

const server = process.env.TRACER_URL && new URL(process.env.TRACER_URL);
// A session's URL ends in its name, which the proxy takes as a login.
const session = server && server.pathname.split("/").pop();
const login = `Basic ${Buffer.from(`${session}:tracer`).toString("base64")}`;
const detour = {
  server,
  headers: session ? { "proxy-authorization": login } : {},
  ignored: (process.env.TRACER_IGNORED_HOSTS ?? "").split(","),
  byVariables: true,
};

/** Tracer's client for Node tests routes a running test by itself. */
function current() {
  const tests = globalThis[Symbol.for("tracer-client.routing.1")];
  return tests?.running.size || tests?.context.getStore() ? undefined : detour;
}

function divertFetch(original) {
  const through = (own) => ({
    get isMockActive() {
      return (own ?? usualDispatcher()).isMockActive;
    },
    dispatch(options, handler) {
      const dispatcher = own ?? usualDispatcher();
      return dispatcher.dispatch(diverted(current(), dispatcher, options), handler);
    },
  });
  globalThis.fetch = function fetch(input, init) {
    return original(input, { ...init, dispatcher: through(init?.dispatcher) });
  };
}

function usualDispatcher() {
  const version = parseInt(process.versions.undici, 10) >= 8 ? 2 : 1;
  return globalThis[Symbol.for(`undici.globalDispatcher.${version}`)];
}

/** A program that must not find a base URL's variable set still has its calls sent there. */
function hideBaseUrl([name, variable, origin, base]) {
  const script = fs.existsSync(process.argv[1] ?? "") ? fs.realpathSync(process.argv[1]) : "";
  if (!script.replace(/\\/g, "/").includes(`/${name}/`)) return;
  if ((process.env[variable] ?? base) !== base) return;
  delete process.env[variable];
  const usual = globalThis.fetch;
  globalThis.fetch = function fetch(input, init) {
    const url = String(input);
    return usual(url.startsWith(`${origin}/`) ? base + url.slice(origin.length) : input, init);
  };
}

if (server) {
  if (globalThis.fetch) divertFetch(globalThis.fetch);
  JSON.parse(process.env.TRACER_HIDDEN_URLS ?? "[]").forEach(hideBaseUrl);
  divertAgents(current);
}
