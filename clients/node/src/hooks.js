// What runs around the recorded tests: their hooks and fixtures, and the tests that are not wrapped.
"use strict";
const { isOffline } = require("./keys.js");
const { routed, state } = require("./routes.js");
const { Session, withNote } = require("./session.js");

/** @typedef {import("./runners").Test} Test */
/** @typedef {import("./index").Options} Options */

const LISTS = ["ignore_host", "include_host", "volatile", "volatile_tools", "ignore_params"];
const SINGLE = ["upstream", "timezone", "portable", "live_tools"];

/**
 * The hooks of each file with recorded tests get those tests' options about hosts and matching.
 * @type {Map<string, Record<string, any>>}
 */
const files = new Map();

/** @param {string} file @param {Record<string, any>} options */
function noteRecorded(file, options) {
  const lent = files.get(file) ?? {};
  for (const name of Object.keys(options)) {
    if (LISTS.includes(name)) lent[name] = [...new Set([lent[name] ?? [], options[name]].flat())];
    if (SINGLE.includes(name)) lent[name] ??= options[name];
  }
  files.set(file, lent);
}

/** @param {string} file */
const isWatched = (file) => files.has(file) || isOffline();

/** The hooks of one test or suite share a session, which opens when the first of them runs. */
class Hooks {
  /** @type {Promise<Session> | undefined} */
  #opening;
  #passed = true;

  /** @param {Test} test @param {string} title This ends the name of their recording. */
  constructor(test, title) {
    this.test = test;
    this.title = title;
  }

  /**
   * @template T @param {(frame: import("./routes.js").Frame) => T} hook
   * @param {boolean} [isBusy]
   */
  async run(hook, isBusy) {
    const { test, title } = this;
    const owner = { ...test, titles: [...test.titles, title] };
    // What a suite cleans up depends on which of its tests ran.
    const outlives = title !== "@each";
    const options = () => files.has(test.file) && { ...files.get(test.file), allow_unused: outlives };
    // The rest of the file may still be declaring its tests.
    this.#opening ??= Promise.resolve().then(() =>
      Session.open(owner, options() || undefined, { outlives }),
    );
    const session = await this.#opening;
    const frame = { test, route: session.route, isHook: true, isBusy };
    try {
      return await routed(frame, () => hook(frame));
    } catch (error) {
      this.#passed = false;
      throw withNote(error, await session.check().catch((problem) => problem.message));
    }
  }

  async close() {
    const session = await this.#opening?.catch(() => {});
    this.#opening = undefined;
    const failure = await session?.finish(this.#passed);
    if (failure && this.#passed) throw new Error(`Tracer: ${failure}`);
  }
}

/**
 * Runs a test's body, wrapped or not. One that is not wrapped may call nobody if the run is offline.
 * @param {Test} test @param {() => unknown} body
 */
async function runBody(test, body) {
  // A subtest that is not wrapped is part of the test that it stands in.
  const outer = state.context.getStore();
  if (outer?.route && !outer.isHook && state.running.has(outer)) return body();
  if (!isOffline()) return routed({ test }, body);
  return (await Session.open(test, undefined)).around(body);
}

/**
 * Calls a test's or a hook's function, and waits for its `done` if it takes one.
 * @param {Function} fn @param {unknown} self @param {unknown[]} args
 */
function called(fn, self, args) {
  if (fn.length !== args.length + 1) return fn.apply(self, args);
  return new Promise((resolve, reject) => {
    fn.call(self, ...args, (/** @type {unknown} */ error) =>
      error ? reject(error) : resolve(undefined),
    );
  });
}

module.exports = { Hooks, called, files, isWatched, noteRecorded, runBody };
