// Leads the requests of Node's http2 to Tracer. The client for tests and the preload both use it.
"use strict";
const http2 = require("node:http2");
const { syncBuiltinESMExports } = require("node:module");
const { PassThrough } = require("node:stream");
const { URL } = require("node:url");
const { SESSION, isIgnored } = require("./divert.cjs");
const { codeHeader } = require("./frames.cjs");
const { LOCAL, refusalOf } = require("./guard.cjs");

/** @typedef {import("./divert.cjs").Detour} Detour */

/** What each session was asked to reach, what it does reach, and its twins that reach elsewhere. */
const sessions = new WeakMap();

/** A local server with roots of its own is the program's, which Tracer could not verify. */
const isItsOwn = (/** @type {URL} */ url, /** @type {any} */ options) =>
  LOCAL.test(url.hostname) && Boolean(options?.ca || options?.rejectUnauthorized === false);

/** @param {(url?: string) => Detour | undefined} current */
function divertHttp2(current) {
  const usualConnect = /** @type {any} */ (http2.connect);
  const sample = usualConnect("http://localhost", { createConnection: () => new PassThrough() });
  const prototype = Object.getPrototypeOf(sample);
  const authority = Object.getOwnPropertySymbols(sample).find((it) => it.description === "authority");
  sample.on("error", () => {}).destroy();

  /** @param {Detour | undefined} detour @param {URL} url @param {any} options */
  const leads = (detour, url, options) =>
    detour && !options?.createConnection && !isIgnored(detour, url.origin) && !isItsOwn(url, options);

  /** @param {any} target @param {any} options @param {any} listener */
  function connect(target, options, listener) {
    if (typeof options === "function") [options, listener] = [undefined, options];
    const url = URL.canParse(target) ? new URL(target) : undefined;
    const detour = url && current();
    const to = url && leads(detour, url, options) ? detour?.server.origin : undefined;
    const { settings, maxSessionMemory } = options ?? {};
    const session = usualConnect(to ?? target, to ? { settings, maxSessionMemory } : options, listener);
    if (url) sessions.set(session, { url, options, to, twins: new Map() });
    return session;
  }

  /** A session may be older than a test, or outlive it. @param {any} session @param {string} [to] */
  function twinOf(session, to) {
    const { url, options, twins, to: own } = sessions.get(session);
    if (to === own || session.closed || session.destroyed) return session;
    if (!twins.has(to) || twins.get(to).destroyed || twins.get(to).closed) {
      const twin = to ? usualConnect(to) : usualConnect(url, options);
      twins.set(to, twin.on("error", () => {}));
      session.once("close", () => twin.close());
    }
    return twins.get(to);
  }

  const usualRequest = prototype.request;
  /** @param {any} headers @param {unknown[]} rest */
  prototype.request = function (headers, ...rest) {
    const host = this[authority ?? ""] ?? headers?.[":authority"];
    if (!sessions.has(this)) {
      const url = new URL(`${this.encrypted === false ? "http" : "https"}://${host}`);
      sessions.set(this, { url, twins: new Map() });
    }
    const { url, options } = sessions.get(this);
    const whole = url.origin + (headers?.[":path"] ?? "");
    const detour = current(whole);
    if (!detour || detour.among || !leads(detour, url, options)) {
      // A client that makes its own connection reads the proxy variables, where there are any.
      const isProxied = detour?.byVariables && options?.createConnection && !LOCAL.test(url.hostname);
      const refusal = !isProxied && refusalOf(detour, whole, "HTTP/2");
      if (refusal) throw refusal;
      return usualRequest.call(twinOf(this), headers, ...rest);
    }
    const session = detour.server.pathname.split("/").pop();
    const ours = url.origin !== detour.server.origin && {
      "x-tracer-origin": url.origin,
      ...(session && { [SESSION]: session }),
    };
    const all = { ":authority": headers?.host ?? url.host, ...headers, ...ours, ...codeHeader() };
    return usualRequest.call(twinOf(this, detour.server.origin), all, ...rest);
  };
  /** @type {any} */ (http2).connect = connect;
  syncBuiltinESMExports();
}

module.exports = { divertHttp2 };
