// Has Tracer judge each call that cannot be led to it, before that call is made. Both the client for
// tests and the preload use this file.
"use strict";
const net = require("node:net");
const os = require("node:os");
const { MessageChannel, Worker, receiveMessageOnPort } = require("node:worker_threads");

/** @typedef {import("./divert.cjs").Detour} Detour */

const LOCAL = /^(|(.*\.)?localhost|\[?(::ffff:)?127(\.\d+){3}\]?|\[?::1?\]?|0\.0\.0\.0)$/;
const PATIENCE = 120_000;
const THREAD = `
const { text } = require("node:stream/consumers");
require("node:worker_threads").parentPort.on("message", async ({ url, body, done, port }) => {
  const answer = await new Promise((resolve, reject) => {
    const request = require("node:http").request(url, { method: "POST" }, (it) => resolve(text(it)));
    request.on("error", reject).end(body);
  }).catch(({ message }) => JSON.stringify({ error: { message } }));
  port.postMessage(answer);
  Atomics.store(done, 0, 1);
  Atomics.notify(done, 0);
});`;

/** @type {Worker | undefined} */
let worker;

/**
 * Posts to Tracer and blocks until the answer is there. Another thread makes the call.
 * @param {string} url
 * @param {object} body
 */
function post(url, body) {
  worker ??= new Worker(THREAD, { eval: true, execArgv: [], env: {}, name: "tracer" });
  worker.unref();
  const [done, { port1, port2 }] = [new Int32Array(new SharedArrayBuffer(4)), new MessageChannel()];
  worker.postMessage({ url, body: JSON.stringify(body), done, port: port2 }, [port2]);
  Atomics.wait(done, 0, 0, PATIENCE);
  const answer = JSON.parse(receiveMessageOnPort(port1)?.message ?? "{}");
  port1.close();
  return answer;
}

/**
 * Gives the error with which a call must fail, unless its session lets it by.
 * @param {Detour | undefined} detour @param {string} url @param {string} way
 */
function refusalOf(detour, url, way) {
  const stops = (detour?.among ?? (detour ? [detour] : [])).map(({ server }) => {
    const { stop, error } = post(`${server.href.replace(/\/$/, "")}/_tracer/direct`, { url, way });
    return stop ?? error?.message;
  });
  return stops.some(Boolean) ? new Error(`Tracer: ${stops.find(Boolean)}`) : undefined;
}

/** @param {() => Detour | undefined} current */
function guard(current) {
  const prototype = /** @type {any} */ (net.Socket.prototype);
  const usual = prototype.connect;
  /** @this {any} @param {any[]} args */
  prototype.connect = function (...args) {
    const [first, second] = Array.isArray(args[0]) ? args[0] : args;
    const given = typeof first === "object" ? first : { port: first, host: second };
    const host = typeof given?.host === "string" ? given.host.toLowerCase() : "";
    const detour = given?.path || LOCAL.test(host) || host === os.hostname() ? undefined : current();
    const url = `https://${host.includes(":") ? `[${host}]` : host}:${given?.port}`;
    const refusal = host !== detour?.server.hostname && refusalOf(detour, url, "a socket of its own");
    if (!refusal) return usual.apply(this, args);
    this.connecting = true;
    process.nextTick(() => this.destroy(refusal));
    return this;
  };
}

module.exports = { LOCAL, guard, post, refusalOf };
