"use strict";
const { isDeepStrictEqual: same } = require("node:util");
const { isMainThread } = require("node:worker_threads");
const { Hooks, files, isWatched, runBody } = require("../hooks.js");
const { isOffline } = require("../keys.js");
const { realGlobal } = require("../routes.js");
const { startFor } = require("../server.js");

/** @type {any} */
const sandbox = globalThis;
const WATCHED = Symbol.for("tracer-client.watched");
const worker = () => sandbox.__vitest_worker__;
const api = () => sandbox.__vitest_index__;
const runner = () => (isMainThread ? realGlobal.process.ppid : realGlobal.process.pid);

/** @param {any} task @returns {any[]} */
const chain = (task) => (task && task !== task.file ? [...chain(task.suite), task] : []);
/** @param {any} task @returns {any[]} */
const tests = (task) => task.tasks?.flatMap(tests) ?? [task];
/** @param {any} task */
const titlesOf = (task) => chain(task).map((each) => each.name);
/** @param {any} task */
const isConcurrent = (task) => chain(task).some((each) => each.concurrent);
/** @param {any} suite @param {string[]} kinds */
const has = (suite, kinds) => kinds.some((kind) => api().TestRunner.getSuiteHooks(suite)[kind].length);

/**
 * Each of these gives a recorded test, once it is declared.
 * @type {(() => any)[]}
 */
const declared = [];
/** @type {WeakMap<object, Hooks>} */
const hooksOfTests = new WeakMap();

/** @param {any} task @returns {import(".").Test} */
function describe(task) {
  const earlierErrors = task.result?.errors?.length ?? 0;
  return {
    runner: runner(),
    file: task.file.filepath,
    titles: titlesOf(task),
    runsAlone: () => !isConcurrent(task),
    declared: () => tests(task.file).map(titlesOf),
    hasFailed: () => (task.result?.errors?.length ?? 0) > earlierErrors,
  };
}

/** @param {any[]} args */
function current(args) {
  const given = args.at(-1)?.task;
  const task = given?.type === "test" && given.file ? given : worker().current;
  if (task?.type !== "test" || (isConcurrent(task) && task !== given)) {
    throw new Error(
      "Tracer: vitest does not say which test this is. Give recorded(...) straight to `test`, " +
        "and for concurrent cases use `test.for` instead of `test.each`.",
    );
  }
  const test = describe(task);
  const hasTwin = tests(task.file).some((each) => each !== task && same(titlesOf(each), test.titles));
  return { ...test, hasTwin };
}

/** @param {Hooks} hooks @param {() => unknown} work */
async function closing(hooks, work) {
  try {
    await work();
  } finally {
    await hooks.close();
  }
}

/** @param {any} suite */
async function watchSuite(suite) {
  const own = api().TestRunner.getSuiteHooks(suite);
  const runs = (/** @type {any} */ task) => ["run", "queued"].includes(task?.mode);
  if (!runs(suite) || !isWatched(suite.file.filepath)) return;
  const [forAll, forEach] = ["All", "Each"].map((n) => [`before${n}`, `after${n}`, `around${n}`]);
  const isWanted = suite === suite.file && declared.splice(0).some((task) => runs(task()));
  if (isWanted || isOffline() || has(suite, [...forAll, ...forEach])) await startFor(describe(suite));
  if (has(suite, forAll)) {
    const hooks = new Hooks(describe(suite), "@all");
    own.aroundAll.unshift((/** @type {any} */ runSuite) =>
      closing(hooks, () => hooks.run(() => runSuite())),
    );
  }
  if (suite !== suite.file) return;
  const fileHasHooks = has(suite, forEach);
  own.aroundEach.unshift((/** @type {any} */ runTest, /** @type {any} */ { task }) => {
    const hooks = new Hooks(describe(task), "@each");
    const hasHooks = fileHasHooks || chain(task.suite).some((each) => has(each, forEach));
    hooksOfTests.set(task, hooks);
    return closing(hooks, () => (hasHooks ? hooks.run(() => runTest()) : runTest()));
  });
}

/**
 * A fixture of one test shares that test's hooks' session, and a wider one has its own.
 * @param {any} fixture
 */
function watchFixture(fixture) {
  const { value, name, scope, parent } = fixture;
  if (parent) watchFixture(parent);
  if (typeof value !== "function" || value[WATCHED]) return;
  /** @param {any} context @param {(value: unknown) => Promise<void>} use */
  function watched(context, use) {
    const { file } = worker().current;
    const own = scope === "test" ? hooksOfTests.get(context.task) : undefined;
    if (!files.has(file.filepath)) return value(context, use);
    const hooks = own ?? new Hooks(describe(file), `fixture ${name}`);
    const run = () =>
      hooks.run(
        (frame) => value(context, (/** @type {unknown} */ it) => ((frame.isBusy = false), use(it))),
        true,
      );
    return own ? run() : closing(hooks, run);
  }
  fixture.value = Object.assign(watched, value, { [WATCHED]: true });
}

/** What a test gave to `onTestFinished` or `onTestFailed` counts as its hook. @param {any} task */
function watchEndings(task) {
  const hooks = hooksOfTests.get(task);
  for (const list of hooks ? [task.onFinished, task.onFailed] : []) {
    for (const [n, ending] of list?.entries() ?? [])
      list[n] = (/** @type {unknown} */ context) => hooks?.run(() => ending(context));
  }
}

/** vitest has these seams from 4.1 on. */
function watch() {
  const prototype = api()?.TestRunner?.prototype;
  if (!prototype || prototype[WATCHED]) return;
  prototype[WATCHED] = true;
  const before = prototype.onBeforeRunSuite;
  prototype.onBeforeRunSuite = async function (/** @type {any} */ suite) {
    await before.call(this, suite);
    await watchSuite(suite);
  };
  prototype.runTask = (/** @type {any} */ task) => {
    const body = api().TestRunner.getTestFn(task);
    if (!isWatched(task.file.filepath)) return body();
    return runBody(describe(task), body).finally(() => watchEndings(task));
  };
  const { test } = api();
  const inner = Object.getOwnPropertySymbols(test).find((key) => test[key]?.getFixtures);
  const fixtures = inner && Object.getPrototypeOf(test.extend({})[inner].getFixtures());
  const get = fixtures?.get;
  if (!get) return;
  fixtures.get = function (/** @type {unknown} */ suite) {
    const found = get.call(this, suite);
    found.forEach(watchFixture);
    return found;
  };
}

function declare() {
  const tasks = api()?.TestRunner?.getCurrentSuite().tasks ?? [];
  const next = tasks.length;
  declared.push(() => tasks[next]);
  return worker().filepath;
}

module.exports = { current, declare, isActive: () => Boolean(worker()), watch };
