// Leads child processes and worker threads to the session of the test that is running.
"use strict";
const { subscribe } = require("node:diagnostics_channel");
const { syncBuiltinESMExports } = require("node:module");
const { delimiter } = require("node:path");
const { runInThisContext } = require("node:vm");
const threads = require("node:worker_threads");
const { divertChildren } = require("./divert.cjs");
const { replays } = require("./keys.js");

/** @typedef {import("./routes.js").Route} Route */

const JOINED = { NODE_OPTIONS: " ", PYTHONPATH: delimiter };
const PRELOAD = ["--require", require.resolve("./preload.cjs")];
const KEY = "tracer-client.workers";
const TOO_EARLY =
  "A worker thread was stopped, since Tracer could not lead its calls. " +
  "Import tracer-client before the module that takes `Worker` from node:worker_threads.";

const { process: realProcess } = runInThisContext("globalThis");
/** Workers read from this which session is the present one. Its first number is its length. */
const board = (realProcess[Symbol.for(KEY)] ??= new SharedArrayBuffer(65536));

/** @param {Route | undefined} route */
const plain = (route) =>
  route && {
    url: route.server.href,
    ignored: route.ignored,
    among: route.among?.map((r) => r.server.href),
  };

/** @param {Route | undefined} route */
function tellWorkers(route) {
  const length = new Int32Array(board, 0, 1);
  Atomics.store(length, 0, Buffer.from(board, 4).write(JSON.stringify(plain(route) ?? null)));
}

/**
 * @param {() => Route | undefined} current
 * @param {() => boolean} isConcurrent A worker that such a test starts stays with that test.
 */
function leadWorkers(current, isConcurrent) {
  let isLed = false;
  threads.Worker = new Proxy(threads.Worker, {
    construct(Usual, [file, options], Kind) {
      if (options?.name === "tracer") return new Usual(file, options);
      const start = (/** @type {string[]} */ flags) =>
        Reflect.construct(Usual, [file, { ...options, execArgv: [...flags, ...PRELOAD] }], Kind);
      threads.setEnvironmentData(KEY, { board, first: plain(current()), stays: isConcurrent() });
      isLed = true;
      try {
        return start(options?.execArgv ?? realProcess.execArgv);
      } catch (error) {
        // A worker inherits the flags of the whole process, but cannot be given them.
        if (options?.execArgv || /** @type {any} */ (error).code !== "ERR_WORKER_INVALID_EXEC_ARGV")
          throw error;
        return start([]);
      } finally {
        isLed = false;
      }
    },
  });
  syncBuiltinESMExports();
  subscribe("worker_threads", (/** @type {any} */ { worker }) => {
    const isOurs = /guard\.cjs|node:internal\/modules\/esm\/hooks/.test(new Error().stack ?? "");
    const route = isLed || isOurs || !replays() ? undefined : current();
    if (!route) return;
    route.refusals.push(TOO_EARLY);
    worker.terminate();
    process.nextTick(() => worker.listenerCount("error") && worker.emit("error", new Error(TOO_EARLY)));
  });
}

/**
 * Adds a session's variables to a child's, even to the few that an MCP client gives its server.
 * @param {Route | undefined} route @param {{envPairs?: string[]}} options
 */
function led(route, options) {
  const pairs = options.envPairs?.map((pair) => pair.split(/=(.*)/s, 2));
  const given = Object.fromEntries(pairs ?? []);
  if (!route || !pairs || given.TRACER_URL?.startsWith(`${route.server.origin}/`)) return options;
  const env = { ...given, ...route.env };
  for (const [name, gap] of Object.entries(JOINED)) {
    if (given[name] && !env[name].includes(given[name])) env[name] += gap + given[name];
  }
  return { ...options, envPairs: Object.entries(env).map((pair) => pair.join("=")) };
}

/** @param {(command: string) => Route | undefined} current */
function leadChildren(current) {
  divertChildren(realProcess, (options) => led(current(`${options.args}`), options));
}

module.exports = { leadChildren, leadWorkers, tellWorkers };
