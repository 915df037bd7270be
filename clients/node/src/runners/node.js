"use strict";
const { createHook } = require("node:async_hooks");
const { Hooks, called, files, isWatched, noteRecorded, runBody } = require("../hooks.js");

const { argv, execArgv, pid, ppid } = process;
const runner = () => (process.env.NODE_TEST_CONTEXT ? ppid : pid);

/** @type {Set<string>} */
const seen = new Set();
/**
 * These are node:test's own objects for the tests, by the contexts that their functions get.
 * @type {WeakMap<object, any>}
 */
const tests = new WeakMap();
/** @type {WeakMap<object, Hooks>} */
const hooksOfTests = new WeakMap();
let isWatching = false;

/** @param {any} test @returns {any[]} */
const chain = (test) => (test?.parent ? [...chain(test.parent), test] : []);

/** @param {any} test @returns {import(".").Test} */
const describe = (test) => ({
  runner: runner(),
  file: argv[1],
  titles: chain(test).flatMap((each) => (each === test ? each.name : each.name.split(" > "))),
  runsAlone: () => chain(test).every((each) => each.parent.concurrency === 1),
  // A subtest that fails throws nothing in its parent.
  hasFailed: () => Boolean(test.error) || test.subtests.some((/** @type {any} */ each) => each.error),
});

/** @param {any[]} args */
function current([context]) {
  if (!tests.has(context)) {
    throw new Error(
      "Tracer: give recorded(...) straight to `test` of vitest, jest or node:test. " +
        'With Playwright, import `test` from "tracer-client/playwright" instead.',
    );
  }
  const test = describe(tests.get(context));
  const key = JSON.stringify(test.titles);
  const hasTwin = seen.has(key);
  seen.add(key);
  return { ...test, hasTwin, say: (/** @type {string} */ note) => context.diagnostic(note) };
}

/** @param {any} prototype That of node:test's class for tests, which it does not export. */
function watchClass(prototype) {
  const { createHook: usual, getRunArgs } = prototype;

  /** @param {any} test */
  function hooksOf(test) {
    const known = hooksOfTests.get(test);
    if (known) return known;
    const hooks = new Hooks(describe(test), test.parent && !test.reportedType ? "@each" : "@all");
    const closeLast = () => {
      const options = { hookType: "after", parent: test, loc: [1, 1, argv[1]] };
      const close = () => (test.hooks.after.at(-1) === closer ? hooks.close() : closeLast());
      /** @type {unknown} */
      const closer = usual.call(test, "after", close, options);
    };
    closeLast();
    hooksOfTests.set(test, hooks);
    return hooks;
  }

  /** @param {string} kind @param {unknown} fn @param {unknown} options */
  prototype.createHook = function (kind, fn, options) {
    if (typeof fn !== "function") return usual.call(this, kind, fn, options);
    /** @param {any} context */
    const hook = (context) => {
      const work = () => called(fn, context, [context]);
      const owner = kind.endsWith("Each") ? tests.get(context) : this;
      return isWatched(argv[1]) ? hooksOf(owner).run(work) : work();
    };
    return usual.call(this, kind, hook, options);
  };

  /** @this {any} */
  prototype.getRunArgs = function () {
    const found = getRunArgs.call(this);
    tests.set(found.ctx, this);
    const { fn } = this;
    if (this.parent && !this.skipped && !fn.isOurs && isWatched(argv[1])) {
      const body = (/** @type {any} */ ctx) => runBody(describe(this), () => called(fn, ctx, [ctx]));
      this.fn = Object.assign(body, { isOurs: true });
    }
    return found;
  };
}

function watch() {
  if (isWatching) return;
  isWatching = true;
  // A `before` at the top of a file runs at once, before any `recorded`. So importing this
  // package counts as having recorded tests, unless it was preloaded for the whole run.
  if (!`${execArgv} ${process.env.NODE_OPTIONS}`.includes("tracer-client") && !files.size)
    noteRecorded(argv[1], {});
  const first = createHook({
    init(_id, type, _trigger, resource) {
      if (type !== "Test") return;
      first.disable();
      let prototype = Object.getPrototypeOf(resource);
      while (!Object.hasOwn(prototype, "createHook")) prototype = Object.getPrototypeOf(prototype);
      watchClass(prototype);
    },
  }).enable();
}

module.exports = { current, declare: () => argv[1], watch };
