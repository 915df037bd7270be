// A function's twin, which records it when it runs and stands in for it when it does not.
"use strict";
const { AsyncLocalStorage } = require("node:async_hooks");
const { setTimeout: sleep } = require("node:timers/promises");
const { isPromise } = require("node:util").types;
const { post } = require("./guard.cjs");
const { become, isPlain, restored, restoredError, stored, storedError } = require("./values.js");

/** Frameworks pass a tool an object with one of these after its input. */
const OF_A_FRAMEWORK = ["toolCallId", "callbacks", "configurable", "sendNotification", "mcpReq"];
/** An application's own options may have these too, but they are a plain object. */
const OF_A_CONTEXT = ["abortSignal", "signal", "context"];

/** @type {AsyncLocalStorage<boolean>} */
const inside = new AsyncLocalStorage();

/** @param {number} seconds */
const block = (seconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, seconds * 1000);

/**
 * What counts of a last argument: nothing of a framework's, and of other options all but a signal.
 * @param {any} arg
 */
function ownPart(arg) {
  const has = (/** @type {string} */ key) => arg?.[key] !== undefined;
  if (OF_A_FRAMEWORK.some(has)) return [];
  if (!OF_A_CONTEXT.some(has)) return [arg];
  if (!isPlain(arg)) return [];
  const rest = Object.entries(arg).filter(([, value]) => value?.constructor?.name !== "AbortSignal");
  return rest.length ? [Object.fromEntries(rest)] : [];
}

/**
 * @param {Function} original
 * @param {import("./index").ToolOptions} options
 * @param {() => import("./routes.js").Route} route It returns the route of the running test.
 */
function twinOf(original, { name = original.name, arguments: count, errors = [] }, route) {
  if (!name) throw new TypeError("Tracer: this function has no name. Give it one: tool(fn, { name }).");
  const isAsync = /** @type {any} */ (original)[Symbol.toStringTag] === "AsyncFunction";

  /** An agent may swallow a tool's error, so the test is told as well. */
  function storing(/** @type {string} */ what, /** @type {() => any} */ work) {
    try {
      return work();
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      const problem = `${what} of ${name} cannot be stored: it holds ${message}.`;
      route().refusals.push(problem);
      throw new TypeError(problem, { cause: error });
    }
  }

  /** The arguments that count. @param {any[]} args */
  function ownOf(args) {
    const from = Math.max(1, original.length - 1);
    const lessContext = () => [...args.slice(0, from), ...args.slice(from).flatMap(ownPart)];
    return count === undefined ? lessContext() : args.slice(0, count);
  }

  /** @param {any[]} own */
  function begin(own) {
    const [first, ...more] = storing("An argument", () => stored(own));
    const named = !more.length && first?.constructor === Object && !first.$type;
    const given = named ? first : own.length ? { args: [first, ...more] } : {};
    const body = { name, arguments: given, inside: inside.getStore() ?? false };
    return post(`${route().server.href}/_tracer/tools/call`, body);
  }

  /** @param {any} answer @param {any[]} own */
  function replayed({ recorded, miss, fault, error }, own) {
    if (!recorded) throw new Error(miss ?? fault ?? `Tracer: ${error?.message ?? "no answer"}`);
    for (const [n, now] of Object.entries(recorded.changed ?? {})) become(own[+n], restored(now));
    if (recorded.error) throw restoredError(recorded.error, errors);
    return "result" in recorded ? restored(recorded.result) : new Promise(() => {});
  }

  /** @param {string} call @param {any[]} own @param {() => any} work */
  function run(call, own, work) {
    const url = route().server.href;
    const before = own.map((each) => JSON.stringify(stored(each)));
    const tell = (/** @type {object} */ outcome) => {
      /** @type {[number, unknown][]} */
      const after = [...storing("A changed argument", () => stored(own)).entries()];
      const changed = after.filter(([n, now]) => JSON.stringify(now) !== before[n]);
      post(`${url}/_tracer/tools/return`, { call, ...outcome, changed: Object.fromEntries(changed) });
    };
    const returned = (/** @type {unknown} */ value, promised = false) => {
      tell({ result: storing("The result", () => stored(value)), promised });
      return value;
    };
    const threw = (/** @type {unknown} */ error, promised = false) => {
      tell({ error: storedError(error), promised });
      throw error;
    };
    let value;
    try {
      value = inside.run(true, work);
    } catch (error) {
      threw(error);
    }
    if (!isPromise(value)) return returned(value);
    return value.then((result) => returned(result, !isAsync), (error) => threw(error, !isAsync));
  }

  /** @this {unknown} @param {any[]} args */
  async function awaited(...args) {
    const own = ownOf(args);
    let answer;
    while ((answer = begin(own)).stall) await sleep(answer.stall * 1000);
    if (answer.call) return run(answer.call, own, () => original.apply(this, args));
    if (answer.wait) await sleep(answer.wait * 1000);
    return replayed(answer, own);
  }

  /** @this {unknown} @param {any[]} args */
  function plain(...args) {
    const own = ownOf(args);
    let answer;
    while ((answer = begin(own)).stall) block(answer.stall);
    if (answer.call) return run(answer.call, own, () => original.apply(this, args));
    if (answer.recorded?.promised) return sleep(answer.wait * 1000).then(() => replayed(answer, own));
    if (answer.wait) block(answer.wait);
    return replayed(answer, own);
  }

  const same = { name: { value: original.name }, length: { value: original.length } };
  return Object.defineProperties(isAsync ? awaited : plain, same);
}

module.exports = { twinOf };
