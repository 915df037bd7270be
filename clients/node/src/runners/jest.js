"use strict";
const { isGeneratorFunction } = require("node:util").types;
const { Hooks, called, isWatched, runBody } = require("../hooks.js");
const { isOffline } = require("../keys.js");
const { realGlobal } = require("../routes.js");
const { START_SECONDS, startFor } = require("../server.js");

/** @type {any} */
const sandbox = globalThis;
const { argv, pid, ppid } = realGlobal.process;
const matchers = () => sandbox[Symbol.for("$$jest-matchers-object")]?.state;

function state() {
  const keys = Object.getOwnPropertySymbols(sandbox);
  return sandbox[keys.find((key) => key.description === "JEST_STATE_SYMBOL") ?? Symbol()];
}

/** @param {any} entry @returns {any[]} */
const chain = (entry) => (entry.parent ? [...chain(entry.parent), entry] : []);
/** @param {any} entry @returns {any[]} */
const all = (entry) => [entry, ...(entry.children?.flatMap(all) ?? [])];
const tests = () => all(state().rootDescribeBlock).filter((each) => !each.children);
/** @param {any} entry */
const titlesOf = (entry) => chain(entry).map((each) => each.name);

/**
 * Each of these gives a recorded test, once it is declared.
 * @type {(() => any)[]}
 */
const declared = [];

/** @param {any} entry @returns {import(".").Test} */
const describe = (entry) => ({
  runner: /jest-worker.*processChild/.test(argv[1]) ? ppid : pid,
  file: matchers().testPath,
  titles: titlesOf(entry),
  runsAlone: () => !entry.concurrent,
  declared: () => tests().map(titlesOf),
  hasFailed: () => entry.errors?.length > 0,
});

function current() {
  // Only this name is right while tests run concurrently.
  const name = matchers().currentConcurrentTestName?.() ?? matchers().currentTestName;
  const named = tests().filter((each) => titlesOf(each).join(" ") === name);
  const entry = named.includes(state().currentlyRunningTest) ? state().currentlyRunningTest : named[0];
  if (!entry) throw new Error("Tracer: jest does not say which test this is.");
  return { ...describe(entry), hasTwin: named.length > 1 };
}

/** @param {any} entry */
function willRun(entry) {
  if (!entry) return false;
  const modes = chain(entry).map((each) => each.mode);
  const focused = !state().hasFocusedTests || modes.includes("only");
  const chosen = state().testNamePattern?.test(titlesOf(entry).join(" ")) ?? true;
  return focused && chosen && !modes.includes("skip");
}

/** @param {any} parent @param {string} type @param {() => unknown} fn */
function ownHook(parent, type, fn) {
  const timeout = (START_SECONDS + 5) * 1000;
  return { type, fn, parent, timeout, asyncError: new Error(), seenDone: false, isOurs: true };
}

/** @param {any} entry A hook or a test. @param {(work: () => unknown) => unknown} around */
function wrap(entry, around) {
  const { fn } = entry;
  if (typeof fn !== "function") return;
  entry.fn = function () {
    return around(() => (isGeneratorFunction(fn) ? driven(fn.call(this)) : called(fn, this, [])));
  };
}

/** jest takes a generator for an async function that says `yield`. @param {any} steps */
async function driven(steps) {
  for (let step = steps.next(); !step.done; ) {
    const waited = Array.isArray(step.value) ? Promise.all(step.value) : Promise.resolve(step.value);
    step = await waited.then(steps.next.bind(steps), steps.throw.bind(steps));
  }
}

/** jest has a hook of its own, which resets mocks. @param {any} hook */
const isTheUsers = (hook) => !hook.isOurs && !String(hook.fn).includes("config.resetModules");

/** This runs as the file's first hook, when all its hooks and tests are known. */
async function watchAll() {
  const root = state().rootDescribeBlock;
  if (!isWatched(matchers().testPath)) return;
  /** @type {Map<object, Hooks>} */
  const open = new Map();
  const hooksOf = (/** @type {any} */ entry) =>
    open.get(entry) ??
    open.set(entry, new Hooks(describe(entry), entry.children ? "@all" : "@each")).get(entry);
  /** @param {any} entry */
  const close = (entry) =>
    open
      .get(entry)
      ?.close()
      .finally(() => open.delete(entry));
  let hasHooks = false;
  for (const entry of all(root)) {
    if (!entry.children) wrap(entry, (work) => runBody(describe(entry), work));
    for (const hook of entry.hooks?.filter(isTheUsers) ?? []) {
      hasHooks ||= all(entry).some((each) => !each.children && willRun(each));
      const owner = () => (hook.type.endsWith("All") ? entry : state().currentlyRunningTest);
      wrap(hook, (work) => hooksOf(owner())?.run(() => work()));
    }
    if (entry.hooks?.length) entry.hooks.push(ownHook(entry, "afterAll", () => close(entry)));
  }
  root.hooks.push(ownHook(root, "afterEach", () => close(state().currentlyRunningTest)));
  // jest has listed the root's `afterAll` hooks already, so they move up and ours comes last.
  const listed = root.hooks.filter((/** @type {any} */ hook) => hook.type === "afterAll");
  for (let n = 0; n + 1 < listed.length; n++) Object.assign(listed[n], listed[n + 1]);
  if (hasHooks || isOffline() || declared.some((entry) => willRun(entry())))
    await startFor(describe(root));
}

function watch() {
  const { rootDescribeBlock: root, hasStarted } = state();
  if (hasStarted || root.hooks.some((/** @type {any} */ hook) => hook.isOurs)) return;
  root.hooks.unshift(
    ownHook(root, "beforeAll", watchAll),
    ownHook(root, "afterAll", () => {}),
  );
}

function declare() {
  const { children } = state().currentDescribeBlock;
  const next = children.length;
  declared.push(() => children[next]);
  return matchers().testPath;
}

module.exports = { current, declare, isActive: () => Boolean(state()), watch };
