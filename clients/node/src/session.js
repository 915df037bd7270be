// One test's session on the server.
"use strict";
const { randomBytes } = require("node:crypto");
const path = require("node:path");
const { URL } = require("node:url");
const { SESSION } = require("./divert.cjs");
const { blocksNetwork, hasRealKey, holdPlaceholders, isOffline, mode, replays } = require("./keys.js");
const { FOLDER, claimRecording, nameOf, rootOf } = require("./paths.js");
const { noteFailure, noteTest } = require("./prune.js");
const { currentRoute, routed, state } = require("./routes.js");
const { serverFor } = require("./server.js");
const { twinOf } = require("./twins.js");

/** @typedef {import("./runners").Test} Test */
/** @typedef {import("./server.js").Server} Server */

const WORDING = {
  update: "run the test with TRACER_MODE=update",
  accept: "run the test with TRACER_MODE=accept",
  allow_unused: "recorded({ allow_unused: true }, ...)",
  expect_errors: "recorded({ expect_errors: true }, ...)",
  ignore_host: 'recorded({ ignore_host: "HOST" }, ...), or the setting ignore_hosts',
  include_host: 'recorded({ include_host: "HOST" }, ...)',
};
/** A process that a suite's hook starts has this name for whichever session opened last. */
const CHANNEL = randomBytes(16).toString("hex");

/**
 * What the server wants to know of our variables. An empty text overrides the server's own value,
 * which is that of whichever worker started it.
 * @param {Server} server @param {NodeJS.ProcessEnv} env
 */
function environmentFor({ about }, env) {
  return Object.fromEntries([
    ...about.variables.map((name) => [name, env[name] ?? ""]),
    ...about.keys.map((name) => [name, hasRealKey(name, env) ? "set" : ""]),
  ]);
}

/**
 * The variables whose values the server may have to mask, as they are just now.
 * @param {Server} server
 */
function secretsFor({ about }, env = process.env) {
  const pattern = new RegExp(about.secrets, "i");
  const isWanted = (/** @type {string} */ name) => pattern.test(name) && !about.keys.includes(name);
  return Object.fromEntries(Object.entries(env).filter(([name]) => isWanted(name)));
}

/**
 * The test's own error is kept, since runners draw their diffs from it.
 * @param {any} error
 * @param {string | null} note
 */
function withNote(error, note) {
  if (!note) return error;
  const added = `\n\nTracer: ${note}`;
  if (typeof error?.message !== "string" || Object.isFrozen(error)) {
    return new Error(`${error}${added}`, { cause: error });
  }
  const stack = String(error.stack);
  const frames = stack.search(/(\n +at .*)*$/);
  const texts = {
    message: error.message + added,
    stack: stack.slice(0, frames) + added + stack.slice(frames),
  };
  for (const [name, value] of Object.entries(texts)) {
    Reflect.defineProperty(error, name, { value, configurable: true, writable: true });
  }
  return error;
}

/**
 * @typedef {{id: string, url: string, env: Record<string, string>, leading: string[],
 *   ignored: string[], providers: string[], recording: string}} Opened
 */

/** @param {Opened} opened @param {Record<string, string>} env @returns {import("./routes.js").Route} */
function routeTo({ id, url, ignored, providers, leading }, env) {
  const headers = { [SESSION]: id, "x-tracer-carry": id };
  const own = Object.fromEntries(leading.map((name) => [name, env[name]]));
  const server = new URL(url.replace(CHANNEL, id));
  return { id, server, headers, ignored, providers, refusals: [], env: own };
}

/** @param {Server} server */
async function holdBackTelemetry(server) {
  if (state.telemetry) return;
  state.telemetry = new RegExp(server.about.telemetry);
  if (!replays() && !isOffline()) return;
  const opened = await server.ask("sessions", { mode: "pass", quiet: true });
  state.hush = routeTo(opened, opened.env);
}

class Session {
  /** @type {Set<Promise<void>>} */
  #unawaited = new Set();
  hasMissed = false;

  /**
   * @param {Test} test
   * @param {import("./index").Options | undefined} given With none, the session has no recording.
   * @param {object} [how]
   * @param {boolean} [how.outlives] Whether what it starts goes on to work for other tests.
   * @param {NodeJS.ProcessEnv} [how.env] The variables of the program that makes the calls.
   * @param {string} [how.folder] The folder that this program runs in.
   * @param {Partial<typeof WORDING>} [how.wording]
   */
  static async open(test, given, { outlives, env = process.env, folder, wording } = {}) {
    const { path: named, shared, ...options } = given ?? {};
    const recording = given && (named ?? (options.script ? undefined : claimRecording(test)));
    const server = await serverFor(test.runner, test.root ?? rootOf(test.file));
    await holdBackTelemetry(server);
    const opened = await server.ask("sessions", {
      ...(process.env.TRACER_KEEP_BEHAVIOUR === "1" && { keep_behaviour: true }),
      block_network: blocksNetwork(),
      run_max_cost: process.env.TRACER_MAX_COST || undefined,
      run_max_steps: process.env.TRACER_MAX_STEPS || undefined,
      ...options,
      recording,
      mode: recording ? mode() : "replay",
      offline: isOffline(),
      channel: CHANNEL,
      test: nameOf(test),
      runner: "node",
      test_file: test.file,
      shared: named === undefined ? false : shared,
      env: environmentFor(server, env),
      secrets: secretsFor(server, env),
      folder: folder ?? process.cwd(),
      wording: { ...WORDING, ...wording },
    });
    if (recording) noteTest(server, test, recording);
    opened.recording ??= recording && path.resolve(server.root, FOLDER, recording);
    return new Session(server, test, opened, outlives);
  }

  /** @param {Server} server @param {Test} test @param {Opened} opened @param {boolean} [outlives] */
  constructor(server, test, opened, outlives) {
    this.server = server;
    this.test = test;
    this.opened = opened;
    const env = JSON.parse(JSON.stringify(opened.env).replaceAll(CHANNEL, opened.id));
    this.route = routeTo(opened, outlives ? opened.env : env);
    this.release = holdPlaceholders(env);
    const running = () => currentRoute() ?? this.route;
    const soFar = () => server.ask(`sessions/${opened.id}`);
    /** @type {import("./index").Recording} */
    this.recording = {
      url: this.route.server.href,
      env,
      path: opened.recording,
      exchanges: async () => (await soFar()).exchanges,
      runs: async () => (await soFar()).runs,
      toolCalls: async () => (await soFar()).tool_calls,
      spent: async () => (await soFar()).spent,
      expect: (expected) => this.#expect(expected),
      tool: (original, options = {}) => /** @type {any} */ (twinOf(original, options, running)),
    };
  }

  /** An expectation that nobody awaits must still fail its test. @param {object} expected */
  #expect(expected) {
    const judged = this.server.ask(`sessions/${this.route.id}/expect`, expected).then(({ failure }) => {
      if (failure) throw new Error(`Tracer: ${failure}`);
    });
    this.#unawaited.add(judged);
    judged.catch(() => {});
    const then = judged.then.bind(judged);
    return /** @type {Promise<void>} */ (
      Object.assign(Object.create(Promise.prototype), {
        then: (/** @type {any[]} */ ...args) => (this.#unawaited.delete(judged), then(...args)),
      })
    );
  }

  /**
   * Runs a test's body, and then finishes.
   * @param {() => unknown} body
   */
  async around(body) {
    try {
      await routed({ test: this.test, route: this.route }, body);
      await Promise.all(this.#unawaited);
    } catch (error) {
      throw withNote(error, await this.finish(false).catch((problem) => problem.message));
    }
    const failure = await this.finish(!this.test.hasFailed());
    if (failure) throw new Error(`Tracer: ${failure}`);
  }

  /** @param {"check" | "finish"} route @param {boolean} passed */
  async #judge(route, passed) {
    const refusals = this.route.refusals.splice(0);
    const ending = { passed: passed && !refusals.length, secrets: secretsFor(this.server) };
    const verdict = await this.server.ask(`sessions/${this.route.id}/${route}`, ending);
    this.hasMissed ||= refusals.length + verdict.misses.length > 0;
    if (!(ending.passed && verdict.ok)) noteFailure(this.test);
    const failure = [...new Set(refusals), verdict.failure].filter(Boolean).join("\n\n");
    return { notes: verdict.notes, failure: failure || null };
  }

  /** Gives what to add to the error of a hook that has failed. */
  check = async () => (await this.#judge("check", false)).failure;

  /**
   * Shows the verdict's notes, and gives what the test must fail with, if anything.
   * @param {boolean} passed
   */
  async finish(passed) {
    this.release();
    const { notes, failure } = await this.#judge("finish", passed);
    const say = this.test.say ?? ((line) => process.stderr.write(`${line}\n`));
    for (const note of notes) say(`Tracer: ${nameOf(this.test)}: ${note}`);
    return failure;
  }
}

module.exports = { CHANNEL, Session, routeTo, withNote };
