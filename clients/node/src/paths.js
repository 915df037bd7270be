// Which file belongs to which test. The rule for names is that of the pytest plugin.
"use strict";
const { createHash } = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");
const { StringDecoder } = require("node:string_decoder");
const { createOnce, folderOfRun } = require("./run.js");

/** @typedef {import("./runners").Test} Test */

const FOLDER = "recordings";
const UNSAFE = /[^\p{L}\p{N}_.,=+@[\]-]/gu;
const DEVICE = /^(con|prn|aux|nul|com\d|lpt\d)\./i;
const LONGEST_NAME = 80;

/** @param {string} text */
const digest = (text) => createHash("sha256").update(text).digest("hex");

/**
 * The package that a test file belongs to, so that it does not matter where the runner is started.
 * @param {string} file
 */
function rootOf(file) {
  for (let at = path.dirname(file); at !== path.dirname(at); at = path.dirname(at)) {
    if (fs.existsSync(path.join(at, "package.json"))) return at;
  }
  return process.cwd();
}

/** @param {Test} test */
function nameOf({ file, titles }) {
  return [path.relative(rootOf(file), file).replaceAll(path.sep, "/"), ...titles].join("::");
}

/**
 * Gives the test's own file within the recordings folder. It throws if another test of the same
 * file has claimed that name.
 * @param {Test} test
 */
function claimRecording(test) {
  const name = test.titles.join(".");
  const bytes = Buffer.from(name.replace(UNSAFE, "_")).subarray(0, LONGEST_NAME);
  const safe = new StringDecoder().write(bytes);
  const suffix = safe === name ? "" : `-${digest(name).slice(0, 8)}`;
  const [folder, file] = [path.parse(test.file).name, `${safe}${suffix}.json`];
  // Windows takes such a name for a device's. A file that already has it stays in use.
  const usual = () => path.join(test.root ?? rootOf(test.file), FOLDER, folder, file);
  const isInUse = () => ["", ".age"].some((sealed) => fs.existsSync(usual() + sealed));
  const isIllegal = DEVICE.test(file) && (process.platform === "win32" || !isInUse());
  const recording = `${folder}/${isIllegal ? "_" : ""}${file}`;
  const rival = test.hasTwin ? "another test of that name" : rivalFor(recording, test);
  if (rival) {
    throw new Error(
      `Tracer: ${nameOf(test)} and ${rival} would share ${FOLDER}/${recording}. Rename one, or ` +
        'give it a file of its own: recorded({ path: "folder/name.json" }, ...).',
    );
  }
  return recording;
}

/**
 * Workers do not see each other's tests, so the claims are files.
 * @param {string} recording
 * @param {Test} test
 */
function rivalFor(recording, test) {
  // The server keeps apart those of two test files, and those that differ only in case.
  const whole = path.join(test.file, recording);
  const claim = path.join(folderOfRun(test.runner), `${digest(whole)}.claim`);
  createOnce(claim, nameOf(test));
  const owner = fs.readFileSync(claim, "utf8");
  return owner === nameOf(test) ? undefined : owner;
}

module.exports = { FOLDER, claimRecording, digest, nameOf, rootOf };
