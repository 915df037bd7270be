// All that differs between vitest, jest and node:test.
"use strict";
const { isDeepStrictEqual: same } = require("node:util");
const { runInThisContext } = require("node:vm");
const { isMainThread } = require("node:worker_threads");
const { START_SECONDS } = require("./server.js");

/**
 * @typedef {object} Test
 * @property {number} runner The process that lasts for the whole run.
 * @property {string} file
 * @property {string[]} titles Those of its suites, and its own.
 * @property {boolean} hasTwin Whether another test of the file has the same titles.
 * @property {() => boolean} runsAlone Whether it is still running, with no other beside it.
 * @property {() => boolean} hasFailed Whether it failed without throwing, as by a timeout.
 * @property {() => string[][]} [declared] The titles of all the file's tests, skipped ones too.
 * @property {(note: string) => void} [say] For a runner whose reporters may drop stderr.
 */
/** @typedef {(runner: number, file: string) => Promise<unknown>} Start */

/** @type {any} */
const sandbox = globalThis;
// jest runs each file in a sandbox with copies of the globals, but Node's own code reads the real ones.
const realGlobal = runInThisContext("globalThis");
const { argv, pid, ppid } = realGlobal.process;
const HOOK_TIMEOUT = (START_SECONDS + 5) * 1000;

const vitest = {
  worker: () => sandbox.__vitest_worker__,
  runner: () => (isMainThread ? ppid : pid),

  /** @param {any} task @returns {any[]} */
  chain: (task) => (task && task !== task.file ? [...vitest.chain(task.suite), task] : []),
  /** @param {any} task @returns {any[]} */
  tests: (task) => task.tasks?.flatMap(vitest.tests) ?? [task],
  /** @param {any} task */
  titles: (task) => vitest.chain(task).map((each) => each.name),
  /** @param {any} task */
  isConcurrent: (task) => vitest.chain(task).some((each) => each.concurrent),

  /** @param {any[]} args @returns {Test} */
  current(args) {
    const given = args.at(-1)?.task;
    const task = given?.type === "test" && given.file ? given : vitest.worker().current;
    const concurrent = vitest.isConcurrent(task);
    if (task?.type !== "test" || (concurrent && task !== given)) {
      throw new Error(
        "Tracer: vitest does not say which test this is. Give recorded(...) straight to `test`, " +
          "and for concurrent cases use `test.for` instead of `test.each`.",
      );
    }
    const titles = vitest.titles(task);
    const earlierErrors = task.result?.errors?.length ?? 0;
    return {
      runner: vitest.runner(),
      file: task.file.filepath,
      titles,
      hasTwin: vitest.tests(task.file).some((t) => t !== task && same(vitest.titles(t), titles)),
      runsAlone: () => !concurrent && vitest.worker()?.current === task,
      declared: () => vitest.tests(task.file).map(vitest.titles),
      hasFailed: () => (task.result?.errors?.length ?? 0) > earlierErrors,
    };
  },

  /** @param {Start} start */
  prepare(start) {
    const api = sandbox.__vitest_index__;
    const tasks = api?.TestRunner?.getCurrentSuite?.().tasks;
    if (!tasks || vitest.worker().current?.type === "test") return;
    const [next, file] = [tasks.length, vitest.worker().filepath];
    api.beforeAll(async () => {
      if (["run", "queued"].includes(tasks[next]?.mode)) await start(vitest.runner(), file);
    }, HOOK_TIMEOUT);
  },
};

// jest gives each module a variable named `jest`.
const circus = {
  matchers: () => sandbox[Symbol.for("$$jest-matchers-object")]?.state,
  runner: () => (/jest-worker.*processChild/.test(argv[1]) ? ppid : pid),
  state() {
    const keys = Object.getOwnPropertySymbols(sandbox);
    return sandbox[keys.find((key) => key.description === "JEST_STATE_SYMBOL") ?? Symbol()];
  },

  /** @param {any} entry @returns {any[]} */
  chain: (entry) => (entry.parent ? [...circus.chain(entry.parent), entry] : []),
  /** @param {any} entry @returns {any[]} */
  tests: (entry) => entry.children?.flatMap(circus.tests) ?? [entry],
  /** @param {any} entry */
  titles: (entry) => circus.chain(entry).map((each) => each.name),

  /** @returns {Test} */
  current() {
    const [state, matchers] = [circus.state(), circus.matchers()];
    // Only this name is right while tests run concurrently.
    const name = matchers.currentConcurrentTestName?.() ?? matchers.currentTestName;
    const tests = circus.tests(state.rootDescribeBlock);
    const named = tests.filter((each) => circus.titles(each).join(" ") === name);
    const entry = named.includes(state.currentlyRunningTest) ? state.currentlyRunningTest : named[0];
    if (!entry) throw new Error("Tracer: jest does not say which test this is.");
    return {
      runner: circus.runner(),
      file: matchers.testPath,
      titles: circus.titles(entry),
      hasTwin: named.length > 1,
      runsAlone: () => !entry.concurrent && state.currentlyRunningTest === entry,
      declared: () => tests.map(circus.titles),
      hasFailed: () => entry.errors.length > 0,
    };
  },

  /** @param {Start} start */
  prepare(start) {
    const state = circus.state();
    if (state.hasStarted || !sandbox.beforeAll) return;
    const { children } = state.currentDescribeBlock;
    const next = children.length;
    sandbox.beforeAll(async () => {
      if (!children[next]) return;
      const modes = circus.chain(children[next]).map((each) => each.mode);
      const focused = !state.hasFocusedTests || modes.includes("only");
      const chosen = state.testNamePattern?.test(circus.titles(children[next]).join(" ")) ?? true;
      if (focused && chosen && !modes.includes("skip")) {
        await start(circus.runner(), circus.matchers().testPath);
      }
    }, HOOK_TIMEOUT);
  },
};

const node = {
  /** @type {Set<string>} */
  seen: new Set(),

  /** @param {any[]} args @returns {Test} */
  current([context]) {
    if (typeof context?.diagnostic !== "function") {
      throw new Error("Tracer: give recorded(...) straight to `test` of vitest, jest or node:test.");
    }
    const suites = (context.fullName ?? context.name).slice(0, -context.name.length);
    const titles = [...suites.split(" > ").slice(0, -1), context.name];
    const file = context.filePath ?? argv[1];
    const key = JSON.stringify([file, titles]);
    const hasTwin = node.seen.has(key);
    node.seen.add(key);
    // A subtest that fails throws nothing in its parent.
    /** @type {any[]} */
    const subtests = [];
    context.beforeEach?.((/** @type {any} */ subtest) => subtests.push(subtest));
    return {
      runner: process.env.NODE_TEST_CONTEXT ? ppid : pid,
      file,
      titles,
      hasTwin,
      runsAlone: () => !context.signal.aborted,
      hasFailed: () => context.signal.aborted || subtests.some((subtest) => subtest.error),
      say: (note) => context.diagnostic(note),
    };
  },

  /** Its tests have no time limit by default. */
  prepare() {},
};

/**
 * The runner's `current` describes the running test, given the arguments that the test got.
 * Its `prepare` starts the server in a hook, if the test that is about to be declared is going to run.
 * Otherwise the start would count against that test's five seconds.
 */
const activeRunner = () => (vitest.worker() ? vitest : circus.state() ? circus : node);

module.exports = { activeRunner, realGlobal };
