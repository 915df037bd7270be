// An application's server has a session of its own, for its start and all that belongs to no test.
"use strict";
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { isPlaceholder, replays } = require("../keys.js");
const { rootOf } = require("../paths.js");
const { folderOfRun } = require("../run.js");
const { Session } = require("../session.js");

/**
 * @typedef {{command?: string, cwd?: string, url?: string, port?: number,
 *   env?: Record<string, string>}} App
 */

const WORDING = {
  ignore_host: "name HOST in the setting ignore_hosts",
  include_host: "name HOST in the setting include_hosts",
};
const runner = () => Number(process.env.TRACER_PLAYWRIGHT_RUN);

/**
 * Gives a `webServer` that runs this file, in the configuration's folder. One that is running
 * already would call the real provider, so it is never reused.
 * @param {App} app @param {number} index
 */
const launching = ({ command, cwd = ".", ...app }, index) => ({
  ...app,
  command: `"${process.execPath}" "${require.resolve("./boot.js")}"`,
  env: { ...app.env, TRACER_PLAYWRIGHT_APP: JSON.stringify({ command, cwd, index }) },
  reuseExistingServer: false,
});

/** @returns {(import("../session.js").Opened & {root: string})[]} */
function booted() {
  const folder = folderOfRun(runner());
  const names = fs.readdirSync(folder).filter((name) => name.endsWith(".boot"));
  return names.sort().map((name) => JSON.parse(fs.readFileSync(path.join(folder, name), "utf8")));
}

async function launch() {
  const { command, cwd, index } = JSON.parse(process.env.TRACER_PLAYWRIGHT_APP ?? "");
  const [file, name] = [path.resolve("webServer"), index ? `boot-${index + 1}` : "boot"];
  const alone = { runsAlone: () => true, hasFailed: () => false };
  const test = { runner: runner(), file, titles: [name], ...alone };
  // A timer may make a call more or less often, and each worker runs `beforeAll` again.
  const options = { path: `webServer/${name}.json`, allow_unused: true, repeat: true };
  const session = await Session.open(test, options, { folder: path.resolve(cwd), wording: WORDING });
  const { env } = session.recording;
  const note = path.join(folderOfRun(runner()), `${index}.boot`);
  fs.writeFileSync(note, JSON.stringify({ ...session.opened, env, root: rootOf(file) }));
  // A placeholder would keep the application from loading its real key from a file.
  if (!replays()) session.release();
  const leading = Object.entries(env).filter(([, value]) => !isPlaceholder(value));
  const variables = { ...process.env, ...Object.fromEntries(leading) };
  // Playwright signals the whole group of processes, and must see this one end last.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => {});
  const child = spawn(command, { shell: true, cwd, env: variables, stdio: "inherit" });
  const [code] = await once(child, "exit");
  const failure = code && (await session.check().catch(() => null));
  if (failure) process.stderr.write(`Tracer: ${failure}\n`);
  process.exitCode = code ?? 1;
}

if (require.main === module) {
  launch().catch((error) => {
    process.stderr.write(`${error.message}\n`);
    process.exitCode = 1;
  });
}

module.exports = { booted, launching, runner };
