// One `tracer serve` for a run. The first worker that needs it starts it, and the others find it.
"use strict";
const { spawn } = require("node:child_process");
const { randomBytes } = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");
const { text } = require("node:stream/consumers");
// Taken now, before a test fakes the timers.
const { setTimeout: sleep } = require("node:timers/promises");
const { FOLDER, digest, rootOf } = require("./paths.js");
const { prune } = require("./prune.js");
const { birthOf, createOnce, folderOfRun, signOfLife } = require("./run.js");

const API = 1;
const START_SECONDS = 60;
// A test may sit in a debugger for a long time, and the server ends with the run anyway.
const IDLE = `${7 * 24 * 3600}`;
const POLLS_A_SECOND = 40;
const INSTALL = "uv tool install PATH/TO/tracer";
const TOO_OLD = `is too old for this tracer-client. Install a newer one: ${INSTALL}`;
const TOO_NEW = "is too new for this tracer-client. Upgrade the package tracer-client.";

/** @type {Map<string, Promise<Server>>} */
const servers = new Map();

/**
 * @param {number} runner The process that the server must not outlive.
 * @param {string} root The folder that holds the recordings folder.
 */
function serverFor(runner, root) {
  const found = servers.get(root) ?? new Server(runner, root).ready();
  servers.set(root, found);
  return found;
}

/**
 * Starts the server ahead of time. A failure is reported by the test, which asks for it again.
 * @param {import("./runners").Test} test
 */
const startFor = ({ runner, file }) => serverFor(runner, rootOf(file)).catch(() => {});

/**
 * What the servers of the run that this process leads have to say of it as a whole.
 * @param {import("./prune.js").Report} [report]
 */
async function summary(report) {
  const started = fs.readdirSync(folderOfRun(process.pid)).filter((name) => name.endsWith(".pid"));
  const texts = started.map(async (file) => {
    const server = await new Server(process.pid, "", path.parse(file).name).ready();
    const { text } = await server.ask("summary", {});
    const pruned = await prune(server, report).catch((error) => [error.message]);
    return [text, ...pruned].filter(Boolean).join("\n");
  });
  // If a server has stopped, each test has said so.
  const said = (await Promise.all(texts.map((each) => each.catch(() => "")))).filter(Boolean);
  return said.map((each) => `\nTracer:\n${each}\n`).join("");
}

function command() {
  const given = process.env.TRACER_COMMAND?.trim() || "tracer";
  const quoted = given.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  const words = quoted.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
  const [program, ...args] = path.isAbsolute(given) && fs.existsSync(given) ? [given] : words;
  return [path.basename(program) === program ? program : path.resolve(program), ...args];
}

/** @param {string} how */
const unfit = (how) => new Error(`Tracer: \`${command().join(" ")}\` ${how}`);

class Server {
  /** @type {{api: number, variables: string[], keys: string[], secrets: string, telemetry: string}} */
  about = { api: 0, variables: [], keys: [], secrets: "", telemetry: "" };
  port = 0;

  /** @param {number} runner @param {string} root @param {string} [name] That of its files. */
  constructor(runner, root, name = digest(root).slice(0, 16)) {
    this.runner = runner;
    this.root = root;
    this.name = name;
  }

  /** @param {"token" | "log" | "pid" | "problem" | "life"} kind */
  #file(kind) {
    return path.join(folderOfRun(this.runner), `${this.name}.${kind}`);
  }

  /** @param {"token" | "log" | "pid" | "problem"} kind */
  #read(kind) {
    return fs.existsSync(this.#file(kind)) ? fs.readFileSync(this.#file(kind), "utf8") : "";
  }

  async ready() {
    // Whoever makes the token holds the lock.
    if (createOnce(this.#file("token"), randomBytes(24).toString("hex"))) await this.#start();
    this.port = await this.#listening();
    this.about = await this.ask("");
    if (this.about.api === API) return this;
    throw unfit(this.about.api > API ? TOO_NEW : TOO_OLD);
  }

  async #start() {
    const [program, ...args] = command();
    const log = fs.openSync(this.#file("log"), "a", 0o600);
    const life = signOfLife(this.#file("life"));
    try {
      args.push("serve", FOLDER, "--port", "0", "--exit-with", `${this.runner}`, "--idle", IDLE);
      const child = spawn(program, args, {
        cwd: this.root,
        env: { ...process.env, TRACER_TOKEN: this.#read("token") },
        // No pipe, since this worker may end long before the run does.
        stdio: [life, log, log],
        detached: true,
        windowsHide: true,
      });
      child.unref();
      if (child.pid) createOnce(this.#file("pid"), `${child.pid}`);
      else await once(child, "spawn");
    } catch (error) {
      const { code } = /** @type {NodeJS.ErrnoException} */ (error);
      createOnce(
        this.#file("problem"),
        `cannot run \`${program}\` (${code}). Install it with \`${INSTALL}\`, ` +
          "or name it in TRACER_COMMAND.",
      );
    } finally {
      fs.closeSync(log);
      fs.closeSync(life);
    }
  }

  async #listening() {
    for (let polls = 0; polls < START_SECONDS * POLLS_A_SECOND; polls++) {
      const pid = Number(this.#read("pid"));
      const ended = pid && !birthOf(pid);
      const [log, problem] = [this.#read("log"), this.#read("problem")];
      const port = /^Listening on http:\/\/\S+:(\d+)\s/m.exec(log)?.[1];
      if (problem) throw new Error(`Tracer: ${problem}`);
      if (ended && /No such (command|option)/.test(log)) throw unfit(TOO_OLD);
      if (ended) throw this.#gone("has stopped");
      if (port) return Number(port);
      await sleep(1000 / POLLS_A_SECOND);
    }
    throw this.#gone(`did not start in ${START_SECONDS} seconds`);
  }

  /** @param {string} how */
  #gone(how) {
    const words = this.#read("log").trim().split("\n").slice(-20).join("\n");
    return new Error(`Tracer: the server ${how}. Its last words:\n${words || "(none)"}`);
  }

  /** @param {string} route @param {object} [body] @returns {Promise<any>} */
  async ask(route, body) {
    const payload = body ? JSON.stringify(body) : "";
    const head = [
      `${body ? "POST" : "GET"} /_tracer/${route} HTTP/1.0`,
      `Host: 127.0.0.1:${this.port}`,
      `Authorization: Bearer ${this.#read("token")}`,
      `Content-Length: ${Buffer.byteLength(payload)}`,
    ];
    // A bare socket is taken by neither our own routing, nor a proxy, nor a mock such as msw's.
    const socket = new net.Socket().connect(this.port, "127.0.0.1");
    socket.write(`${head.join("\r\n")}\r\n\r\n${payload}`);
    const reply = await text(socket).catch(({ code }) =>
      Promise.reject(this.#gone(`does not answer (${code})`)),
    );
    const [, status, answer] = /^\S+ (\d+).*?\r\n\r\n(.*)/s.exec(reply) ?? [];
    if (!status) throw this.#gone("does not answer");
    if (Number(status) < 300) return JSON.parse(answer);
    throw new Error(`Tracer: ${messageIn(answer)}`);
  }
}

/** @param {string} refusal */
function messageIn(refusal) {
  try {
    const { error } = JSON.parse(refusal);
    return error.message ?? error;
  } catch {
    return refusal;
  }
}

module.exports = { START_SECONDS, Server, serverFor, startFor, summary };
