// One test's session on the server.
"use strict";
const path = require("node:path");
const { URL } = require("node:url");
const { hasRealKey, mode } = require("./keys.js");
const { FOLDER, claimRecording, nameOf, rootOf } = require("./paths.js");
const { noteFailure, noteTest } = require("./prune.js");
const { currentRoute } = require("./routes.js");
const { serverFor } = require("./server.js");
const { twinOf } = require("./twins.js");

/** @typedef {import("./runners.js").Test} Test */
/** @typedef {import("./server.js").Server} Server */

const WORDING = {
  update: "run the test with TRACER_MODE=update",
  accept: "run the test with TRACER_MODE=accept",
  allow_unused: "recorded({ allow_unused: true }, ...)",
  expect_errors: "recorded({ expect_errors: true }, ...)",
};

/**
 * What the server wants to know of our variables. An empty text overrides the server's own value,
 * which is that of whichever worker started it.
 * @param {Server} server
 */
function environmentFor({ about }) {
  return Object.fromEntries([
    ...about.variables.map((name) => [name, process.env[name] ?? ""]),
    ...about.keys.map((name) => [name, hasRealKey(name) ? "set" : ""]),
  ]);
}

/**
 * The variables whose values the server may have to mask, as they are just now.
 * @param {Server} server
 */
function secretsFor({ about }) {
  const pattern = new RegExp(about.secrets, "i");
  const isWanted = (/** @type {string} */ name) => pattern.test(name) && !about.keys.includes(name);
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => isWanted(name)));
}

class Session {
  /** @param {Test} test @param {import("./index").Options} options */
  static async open(test, { path: named, shared, ...options }) {
    const recording = named ?? claimRecording(test);
    const server = await serverFor(test.runner, rootOf(test.file));
    const opened = await server.ask("sessions", {
      ...(process.env.TRACER_KEEP_BEHAVIOUR === "1" && { keep_behaviour: true }),
      ...options,
      recording,
      mode: mode(),
      test: nameOf(test),
      runner: "node",
      test_file: test.file,
      shared: named === undefined ? false : shared,
      env: environmentFor(server),
      secrets: secretsFor(server),
      folder: process.cwd(),
      wording: WORDING,
    });
    noteTest(server, test, recording);
    const file = opened.recording ?? path.resolve(server.root, FOLDER, recording);
    return new Session(server, test, file, opened);
  }

  /**
   * @param {Server} server
   * @param {Test} test
   * @param {string} file
   * @param {{id: string, url: string, env: Record<string, string>, ignored: string[]}} opened
   */
  constructor(server, test, file, { id, url, env, ignored }) {
    this.server = server;
    this.test = test;
    const detour = { server: new URL(url), headers: { "x-tracer-session": id }, ignored };
    /** @type {import("./routes.js").Route} */
    this.route = { ...detour, id, runsAlone: test.runsAlone, refusals: [] };
    const running = () => currentRoute() ?? this.route;
    const soFar = () => server.ask(`sessions/${id}`);
    /** @type {import("./index").Recording} */
    this.recording = {
      url,
      env,
      path: file,
      exchanges: async () => (await soFar()).exchanges,
      runs: async () => (await soFar()).runs,
      toolCalls: async () => (await soFar()).tool_calls,
      tool: (original, options = {}) => /** @type {any} */ (twinOf(original, options, running)),
    };
  }

  /**
   * Shows the verdict's notes, and gives what the test must fail with, if anything.
   * @param {boolean} passed
   * @returns {Promise<string | null>}
   */
  async finish(passed) {
    const { id, refusals } = this.route;
    const ending = { passed: passed && !refusals.length, secrets: secretsFor(this.server) };
    const verdict = await this.server.ask(`sessions/${id}/finish`, ending);
    if (!(ending.passed && verdict.ok)) noteFailure(this.test);
    const say = this.test.say ?? ((line) => process.stderr.write(`${line}\n`));
    for (const note of verdict.notes) say(`Tracer: ${nameOf(this.test)}: ${note}`);
    return [...new Set(refusals), verdict.failure].filter(Boolean).join("\n\n") || null;
  }
}

module.exports = { Session };
