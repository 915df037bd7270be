// TRACER_PRUNE=1: telling the server which tests there are, so that it can delete what none uses.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { digest, nameOf } = require("./paths.js");
const { createOnce, folderOfRun } = require("./run.js");

/** @typedef {import("./runners").Test} Test */
/** @typedef {import("./server.js").Server} Server */
/** @typedef {{passed: boolean, whole: Set<string>}} Report What node:test says of its run. */

const FAILED = "a-test-failed";
const isWanted = () => process.env.TRACER_PRUNE === "1";

/**
 * Workers do not see each other's tests, so each leaves a note.
 * @param {Server} server @param {Test} test @param {string} recording
 */
function noteTest(server, test, recording) {
  if (!isWanted()) return;
  const note = path.join(folderOfRun(test.runner), `${server.name}.${digest(nameOf(test))}.test`);
  createOnce(note, JSON.stringify({ file: test.file, recording, declared: test.declared?.() }));
}

/** @param {Test} test */
function noteFailure(test) {
  if (isWanted()) createOnce(path.join(folderOfRun(test.runner), FAILED), "");
}

/**
 * A test that is skipped keeps its recording, and those of its hooks and its suites' hooks.
 * @param {string[]} titles
 */
function ownersOf(titles) {
  const suites = titles.map((_, n) => [...titles.slice(0, n), "@all"]);
  return [titles, [...titles, "@each"], ...suites].map((each) => each.join("::"));
}

/**
 * Gives the lines for the summary.
 * @param {Server} server @param {Report} [report]
 * @returns {Promise<string[]>}
 */
async function prune(server, report) {
  if (!isWanted()) return [];
  if (process.env.TRACER_PLAYWRIGHT_RUN) return ["Under Playwright, nothing is pruned."];
  const folder = folderOfRun(server.runner);
  if (fs.existsSync(path.join(folder, FAILED)) || report?.passed === false) {
    return ["Nothing was pruned, because the run did not pass."];
  }
  /** @type {{file: string, recording: string, declared?: string[][]}[]} */
  const notes = fs
    .readdirSync(folder)
    .filter((name) => name.startsWith(server.name) && name.endsWith(".test"))
    .map((name) => JSON.parse(fs.readFileSync(path.join(folder, name), "utf8")));
  const known = new Map(
    notes
      .filter(({ file, declared }) => declared ?? report?.whole.has(file))
      .map(({ file, declared = [] }) => [file, declared]),
  );
  if (!known.size) return ["Nothing was pruned, because some tests were not run."];
  const tests = [
    ...notes.map(({ file, recording }) => ({ file, recording })),
    ...[...known].flatMap(([file, all]) => all.flatMap(ownersOf).map((test) => ({ file, test }))),
  ];
  const survey = { runner: "node", tests, known: [...known.keys()], delete: true };
  /** @type {{orphans: string[]}} */
  const { orphans } = await server.ask("orphans", survey);
  const deleted = orphans.map((file) => `deleted ${path.relative(process.cwd(), file)}`);
  return deleted.length ? deleted : ["Every recording is used by a test."];
}

module.exports = { noteFailure, noteTest, prune };
