// Node's fetch, http and https ignore the proxy variables before version 24, and so does any agent
// of the application's own. This sends their requests to Tracer, in the absolute form that a
// forward proxy takes, so that hard-coded URLs are captured too.
"use strict";
const fs = require("node:fs");
const http = require("node:http");
const https = require("node:https");

const proxy = process.env.TRACER_URL && new URL(process.env.TRACER_URL);
// A session's URL ends in its name, which the proxy takes as a login.
const session = proxy && proxy.pathname.split("/").pop();
const login = session && `Basic ${Buffer.from(`${session}:tracer`).toString("base64")}`;
const ignored = (process.env.TRACER_IGNORED_HOSTS ?? "")
  .split(",")
  .map((pattern) => pattern.replace(/[^\w*]/g, "\\$&").replace(/\*/g, ".*"))
  .map((pattern) => new RegExp(`^${pattern}$`));

/** Whether a request is ours to divert. One that has a whole URL is bound for a proxy already. */
function takes(origin, path) {
  // Tracer's client for Node tests routes a running test by itself.
  const tests = globalThis[Symbol.for("tracer-client.routing.1")];
  if (tests?.running.size || tests?.context.getStore() || !path?.startsWith("/")) return false;
  const { hostname, port, protocol } = new URL(origin);
  const host = hostname.replace(/[[\]]/g, "");
  const names = [host, `${host}:${port || (protocol === "https:" ? 443 : 80)}`];
  return origin === proxy.origin || !ignored.some((each) => names.some((name) => each.test(name)));
}

function divertFetch(original) {
  const through = (own) => ({
    get isMockActive() {
      return (own ?? usualDispatcher()).isMockActive;
    },
    dispatch(options, handler) {
      const dispatcher = own ?? usualDispatcher();
      const { origin, host } = new URL(options.origin);
      // These choose for themselves where to connect.
      const fixed = /Proxy|Mock|Client$|Pool$/.test(dispatcher.constructor?.name);
      if (fixed || !takes(origin, options.path)) return dispatcher.dispatch(options, handler);
      const added = { host, ...(login && { "proxy-authorization": login }) };
      const headers = Array.isArray(options.headers)
        ? [...options.headers, ...Object.entries(added).flat()]
        : { ...options.headers, ...added };
      const viaProxy = { ...options, origin: proxy.origin, path: origin + options.path, headers };
      return dispatcher.dispatch(viaProxy, handler);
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

/** Every agent inherits this method, for HTTPS too. */
function divertAgents() {
  const usual = http.Agent.prototype.addRequest;
  const plain = new http.Agent();
  const address = { host: proxy.hostname.replace(/[[\]]/g, ""), port: proxy.port || 80 };
  http.Agent.prototype.addRequest = function (request, options, ...rest) {
    const host = request.host.includes(":") ? `[${request.host}]` : request.host;
    const url = `${request.protocol}//${host}:${options.port}`;
    // The agents that tunnel through a proxy have a `connect`.
    const fixed = options.socketPath || this.connect || !URL.canParse?.(url);
    const origin = fixed ? null : new URL(url).origin;
    if (!origin || origin === proxy.origin || !takes(origin, request.path)) {
      return usual.call(this, request, options, ...rest);
    }
    request.path = origin + request.path;
    if (request.headersSent) {
      // Node has written the head already if the headers came as an array, or hold `Expect`.
      const [before, queued] = [request._header, request.outputData[0]];
      const added = login ? `\r\nproxy-authorization: ${login}` : "";
      const rest = before.slice(before.indexOf("\r\n"));
      request._header = `${request.method} ${request.path} HTTP/1.1${added}${rest}`;
      if (queued?.data === before) queued.data = request._header;
    } else if (login) {
      request.setHeader("proxy-authorization", login);
    }
    request.agent = plain;
    return usual.call(plain, request, address);
  };
}

/** The `ws` package, which the SDKs' sockets use, makes its connection without an agent. */
function divertSockets(module) {
  const usual = module.request;
  module.request = function request(options, ...rest) {
    const byWs = /^(net|tls)Connect$/.test(options?.createConnection?.name) && !options.agent;
    return usual.call(this, byWs ? { ...options, createConnection: undefined } : options, ...rest);
  };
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

if (proxy) {
  if (globalThis.fetch) divertFetch(globalThis.fetch);
  JSON.parse(process.env.TRACER_HIDDEN_URLS ?? "[]").forEach(hideBaseUrl);
  divertAgents();
  [http, https].forEach(divertSockets);
}
