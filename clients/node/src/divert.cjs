// Rewrites Node's requests so that they go to Tracer, in the absolute form that a forward proxy
// takes. Both the client for tests and the preload of `tracer record` and `replay` use this file.
"use strict";
const http = require("node:http");
const https = require("node:https");
const { URL } = require("node:url");

/**
 * @typedef {object} Detour
 * @property {URL} server
 * @property {Record<string, string>} headers These name the session.
 * @property {string[]} ignored The patterns of the hosts that are left alone.
 * @property {boolean} [byVariables] The proxy variables lead to the server too, so whatever goes
 *   through a proxy by itself is left alone.
 */

/** @param {Detour} detour @param {string} origin */
function isIgnored({ ignored }, origin) {
  const { hostname, port, protocol } = new URL(origin);
  const host = hostname.replace(/[[\]]/g, "");
  const names = [host, `${host}:${port || (protocol === "https:" ? 443 : 80)}`];
  return ignored
    .map((pattern) => new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replace(/\*/g, ".*")}$`))
    .some((pattern) => names.some((name) => pattern.test(name)));
}

/**
 * Gives the options that an undici dispatcher should get in place of these.
 * @param {Detour | undefined} detour
 * @param {any} dispatcher
 * @param {any} options
 */
function diverted(detour, dispatcher, options) {
  if (!detour || !options.origin || !options.path?.startsWith("/")) return options;
  if (detour.byVariables && /Proxy|Mock|Client$|Pool$/.test(dispatcher.constructor?.name)) {
    return options;
  }
  const { origin, host } = new URL(options.origin);
  if (origin !== detour.server.origin && isIgnored(detour, origin)) return options;
  // undici takes the headers as an object, a flat array or pairs.
  const given = options.headers;
  const pairs = given?.[Symbol.iterator] ? [...given] : Object.entries(given ?? {});
  const flat = typeof pairs[0] === "string" ? pairs : pairs.flat();
  const names = flat.filter((_, index) => index % 2 === 0).map((name) => name.toLowerCase());
  const added = Object.entries({ host, ...detour.headers }).filter(([name]) => !names.includes(name));
  const headers = [...flat, ...added.flat()];
  return { ...options, origin: detour.server.origin, path: origin + options.path, headers };
}

/**
 * Diverts `http`, `https` and the `ws` package, whatever agent they use.
 * @param {() => Detour | undefined} current
 */
function divertAgents(current) {
  const prototype = /** @type {any} */ (http.Agent.prototype);
  const [usual, plain] = [prototype.addRequest, new http.Agent()];
  /** @param {any} request @param {any} options @param {unknown[]} rest */
  prototype.addRequest = function (request, options, ...rest) {
    const detour = current();
    const host = request.host.includes(":") ? `[${request.host}]` : request.host;
    const url = `${request.protocol}//${host}:${options.port}`;
    const origin = options.socketPath || !URL.canParse?.(url) ? null : new URL(url).origin;
    // An agent that tunnels has a `connect`, and a request with a whole URL is bound for a proxy.
    const isProxied = this.connect || !request.path.startsWith("/");
    const stays = !detour || !origin || origin === detour.server.origin || isIgnored(detour, origin);
    if (stays || (detour.byVariables && isProxied)) return usual.call(this, request, options, ...rest);
    if (request.path.startsWith("/")) request.path = origin + request.path;
    if (request.headersSent) {
      // Node has written the head already if the headers came as an array, or hold `Expect`.
      const [before, queued] = [request._header, request.outputData[0]];
      const added = Object.entries(detour.headers).map(([name, value]) => `\r\n${name}: ${value}`);
      const start = `${request.method} ${request.path} HTTP/1.1${added.join("")}`;
      request._header = start + before.slice(before.indexOf("\r\n"));
      if (queued?.data === before) queued.data = request._header;
    } else {
      for (const [name, value] of Object.entries(detour.headers)) request.setHeader(name, value);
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

module.exports = { divertAgents, diverted, isIgnored };
