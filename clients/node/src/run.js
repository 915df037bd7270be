// What the workers of one run have in common: the runner's process, and a private folder.
"use strict";
const { spawnSync } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

const HOUR = 3_600_000;
const IS_WINDOWS = process.platform === "win32";
// libuv's flag for a file that Windows removes when the last process that has it open ends.
const TEMPORARY = 0x40;

/** @type {Map<number, string>} */
const folders = new Map();

/**
 * When a process began, which tells it from an earlier one with its id. Nothing if it has ended.
 * A zombie has ended: a server becomes one if the thread that started it is gone.
 * @param {number} pid
 * @returns {string | undefined}
 */
function birthOf(pid) {
  try {
    process.kill(pid, 0);
    if (IS_WINDOWS) return "0";
    if (process.platform === "linux") {
      const fields = fs.readFileSync(`/proc/${pid}/stat`, "utf8").replace(/.*\) /s, "").split(" ");
      return fields[0] === "Z" ? undefined : fields[19];
    }
    const asked = spawnSync("ps", ["-o", "state=,lstart=", "-p", `${pid}`], { encoding: "utf8" });
    const [state, ...time] = asked.stdout.trim().split(/\W+/);
    return state === "Z" ? undefined : time.join("");
  } catch {
    return undefined;
  }
}

/**
 * Gives the stdin of a server. Windows does not tell Node when a process began, so there the server
 * holds a file that goes with it, and shows that its run is not over.
 * @param {string} file
 */
const signOfLife = (file) =>
  IS_WINDOWS ? fs.openSync(file, fs.constants.O_CREAT | TEMPORARY) : fs.openSync(os.devNull, "r");

/**
 * Says whether a folder is of an earlier run, on Windows. A server ends with its runner.
 * @param {string} folder
 */
function isOver(folder) {
  const names = IS_WINDOWS && fs.existsSync(folder) ? fs.readdirSync(folder) : [];
  const tried = names.filter((name) => /\.(pid|problem)$/.test(name));
  // After a power cut, the sign may have stayed.
  const isUp = (/** @type {string} */ name) =>
    fs.existsSync(path.join(folder, `${path.parse(name).name}.life`)) &&
    birthOf(Number(fs.readFileSync(path.join(folder, name), "utf8")));
  return tried.length > 0 && !tried.some(isUp);
}

/** @param {number} runner */
function folderOfRun(runner) {
  const known = folders.get(runner);
  if (known) return known;
  const user = process.getuid?.();
  const base = path.join(os.tmpdir(), `tracer-client-${user ?? "runs"}`);
  fs.mkdirSync(base, { recursive: true, mode: 0o700 });
  const found = fs.lstatSync(base);
  // It holds the token, and the address that API keys are sent to.
  if (user !== undefined && (found.uid !== user || found.mode & 0o077)) {
    throw new Error(`Tracer: ${base} is not private to you. Remove it, or set TMPDIR.`);
  }
  let folder = path.join(base, `${runner}-${birthOf(runner)}`);
  while (isOver(folder)) folder += "-next";
  if (fs.mkdirSync(folder, { recursive: true, mode: 0o700 })) sweep(base);
  folders.set(runner, folder);
  return folder;
}

/**
 * No worker knows that it is the last, so a later run clears up.
 * @param {string} base
 */
function sweep(base) {
  for (const name of fs.readdirSync(base)) {
    const [pid, birth] = name.split("-");
    const folder = path.join(base, name);
    const changed = fs.statSync(folder, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
    if (changed < fs.statSync(base).mtimeMs - HOUR && birthOf(Number(pid)) !== birth) {
      fs.rmSync(folder, { recursive: true, force: true });
    }
  }
}

/**
 * Makes a file appear whole, unless it exists. Says whether this call made it.
 * @param {string} file
 * @param {string} text
 */
function createOnce(file, text) {
  const draft = `${file}.${randomUUID()}`;
  fs.writeFileSync(draft, text, { mode: 0o600 });
  try {
    fs.linkSync(draft, file);
    return true;
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code === "EEXIST") return false;
    throw error;
  } finally {
    fs.unlinkSync(draft);
  }
}

module.exports = { birthOf, createOnce, folderOfRun, signOfLife };
