// Rewrites Node's requests so that they go to Tracer, in the absolute form that a forward proxy
// takes. Both the client for tests and the preload of `tracer record` and `replay` use this file.
"use strict";
const { AsyncResource } = require("node:async_hooks");
const { ChildProcess } = require("node:child_process");
const http = require("node:http");
const https = require("node:https");
const net = require("node:net");
const { URL } = require("node:url");
const { codeHeader } = require("./frames.cjs");
const { refusalOf } = require("./guard.cjs");

const SESSION = "x-tracer-session";
const OF_NO_TEST = "code that was started before concurrent tests, and so belongs to none";

/**
 * @typedef {object} Detour
 * @property {URL} server
 * @property {Record<string, string>} headers These name the session.
 * @property {string[]} ignored The patterns of the hosts that are left alone.
 * @property {boolean} [byVariables] The proxy variables lead to the server too, so whatever goes
 *   through a proxy by itself is left on its way.
 * @property {Detour[]} [among] The call is one of these sessions', and nothing says whose.
 */

/** @param {string[]} patterns @param {string} url */
function isAmong(patterns, url) {
  const { hostname, port, protocol } = new URL(url);
  const host = hostname.replace(/[[\]]/g, "");
  const names = [host, `${host}:${port || (protocol === "https:" ? 443 : 80)}`];
  return patterns
    .map((pattern) => new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replace(/\*/g, ".*")}$`))
    .some((pattern) => names.some((name) => pattern.test(name)));
}

/** @param {Detour} detour @param {string} url */
const isIgnored = ({ ignored }, url) => isAmong(ignored, url);

/**
 * Gives the options that an undici dispatcher should get in place of these.
 * @param {Detour | undefined} detour
 * @param {any} dispatcher
 * @param {any} options
 */
function diverted(detour, dispatcher, options) {
  if (!detour || !options.origin || !options.path?.startsWith("/")) return options;
  const kind = detour.byVariables ? dispatcher.constructor?.name : "";
  const isProxied = /Proxy/.test(kind);
  if (/Mock|Client$|Pool$/.test(kind) || (isProxied && !detour.headers[SESSION])) return options;
  const { origin, host } = new URL(options.origin);
  if (origin !== detour.server.origin && isIgnored(detour, origin)) return options;
  if (detour.among) {
    const refusal = refusalOf(detour, origin + options.path, OF_NO_TEST);
    if (refusal) throw refusal;
    return options;
  }
  // undici takes the headers as an object, a flat array or pairs.
  const given = options.headers;
  const pairs = given?.[Symbol.iterator] ? [...given] : Object.entries(given ?? {});
  const flat = typeof pairs[0] === "string" ? pairs : pairs.flat();
  const names = flat.filter((_, index) => index % 2 === 0).map((name) => name.toLowerCase());
  const ours = { host, ...detour.headers, ...(!isProxied && codeHeader()) };
  const added = Object.entries(ours).filter(([name]) => !names.includes(name));
  const headers = [...flat, ...added.flat()];
  if (isProxied) return { ...options, headers };
  return { ...options, origin: detour.server.origin, path: origin + options.path, headers };
}

/** @param {Record<string, string>} headers @param {string} url @param {string} head */
function divertedHead(headers, url, head) {
  const added = Object.entries(headers).map(([name, value]) => `\r\n${name}: ${value}`);
  return `${head.split(" ", 1)} ${url} HTTP/1.1${added.join("")}${head.slice(head.indexOf("\r\n"))}`;
}

/**
 * msw and nock answer a request on a socket of their own. What they let through, they write to this.
 * @param {Detour} detour @param {string} url
 */
function socketTo(detour, url) {
  /** @type {any} */
  const socket = net.connect(Number(detour.server.port || 80), detour.server.hostname);
  socket.write = (/** @type {unknown} */ head, /** @type {unknown[]} */ ...rest) => {
    delete socket.write;
    return socket.write(divertedHead(detour.headers, url, String(head)), ...rest);
  };
  return socket;
}

/**
 * Tracer names the session in a test's request to a local server. If that server is this process,
 * the calls that the request causes belong to the same session.
 * @param {(session: string, handle: () => boolean) => boolean} within
 */
function carryIntoServers(within) {
  for (const prototype of /** @type {any[]} */ ([http.Server.prototype, https.Server.prototype])) {
    const usual = prototype.emit;
    /** @param {string} event @param {any[]} args */
    prototype.emit = function (event, ...args) {
      const [request] = args;
      const session = ["request", "upgrade"].includes(event) && request.headers?.[SESSION];
      if (!session) return usual.call(this, event, ...args);
      const at = request.rawHeaders.join("\n").toLowerCase().split("\n").indexOf(SESSION);
      delete request.headers[SESSION];
      request.rawHeaders.splice(at, at < 0 ? 0 : 2);
      return within(session, () => {
        // The second is the response, or the socket of an upgrade.
        for (const it of args.slice(0, 2)) it.emit = AsyncResource.bind(it.emit, undefined, it);
        return usual.call(this, event, ...args);
      });
    };
  }
}

/**
 * Has `change` give the options of each child process, whether it is waited for or not.
 * @param {any} realProcess Under jest, the global `process` is only a copy.
 * @param {(options: {args?: string[], envPairs?: string[]}) => object} change
 */
function divertChildren(realProcess, change) {
  for (const owner of [ChildProcess.prototype, realProcess.binding("spawn_sync")]) {
    const usual = owner.spawn;
    owner.spawn = function (/** @type {any} */ options) {
      return usual.call(this, change(options));
    };
  }
}

/**
 * Diverts `http`, `https` and the `ws` package, whatever agent they use.
 * @param {(url?: string) => Detour | undefined} current
 */
function divertAgents(current) {
  const prototype = /** @type {any} */ (http.Agent.prototype);
  const [usual, plain] = [prototype.addRequest, new http.Agent()];
  /** @this {any} @param {any} request @param {any} options @param {unknown[]} rest */
  prototype.addRequest = function (request, options, ...rest) {
    const host = request.host.includes(":") ? `[${request.host}]` : request.host;
    const url = `${request.protocol}//${host}:${options.port}`;
    const origin = options.socketPath || !URL.canParse?.(url) ? null : new URL(url).origin;
    const whole = request.path.startsWith("/") ? origin + request.path : request.path;
    const detour = origin && URL.canParse(whole) ? current(whole) : undefined;
    // An agent that tunnels has a `connect`, and a request with a whole URL is bound for a proxy.
    const isProxied = this.connect || !request.path.startsWith("/");
    const stays = !detour || !origin || origin === detour.server.origin || isIgnored(detour, origin);
    if (stays || (detour.byVariables && isProxied)) {
      const session = detour?.byVariables && !isIgnored(detour, whole) && detour.headers[SESSION];
      if (session && !request.headersSent) request.setHeader(SESSION, session);
      return usual.call(this, request, options, ...rest);
    }
    if (detour.among) {
      const refusal = refusalOf(detour, whole, OF_NO_TEST);
      return refusal
        ? request.onSocket(undefined, refusal)
        : usual.call(this, request, options, ...rest);
    }
    if (/^Mock(Https)?Agent$/.test(this.constructor.name)) {
      this.customAgent = Object.assign(new (Object.getPrototypeOf(this.constructor))(), {
        createConnection: () => socketTo(detour, whole),
      });
      return usual.call(this, request, options, ...rest);
    }
    request.path = whole;
    const ours = { ...detour.headers, ...codeHeader() };
    if (request.headersSent) {
      // Node has written the head already if the headers came as an array, or hold `Expect`.
      const [before, queued] = [request._header, request.outputData[0]];
      request._header = divertedHead(ours, whole, before);
      if (queued?.data === before) queued.data = request._header;
    } else {
      for (const [name, value] of Object.entries(ours)) request.setHeader(name, value);
    }
    request.agent = plain;
    const { hostname, port } = detour.server;
    return usual.call(plain, request, { host: hostname.replace(/[[\]]/g, ""), port: port || 80 });
  };
  // `ws`, which the SDKs' sockets use, would make its connection without an agent.
  for (const module of /** @type {any[]} */ ([http, https])) {
    const send = module.request;
    /** @param {any} options @param {unknown[]} rest */
    module.request = function request(options, ...rest) {
      const byWs = /^(net|tls)Connect$/.test(options?.createConnection?.name) && !options.agent;
      const given = byWs && current() ? { ...options, createConnection: undefined } : options;
      return send.call(this, given, ...rest);
    };
  }
}

module.exports = {
  SESSION,
  carryIntoServers,
  divertAgents,
  divertChildren,
  diverted,
  isAmong,
  isIgnored,
};
