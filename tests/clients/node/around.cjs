// Calls that are not a test's own, and clients that could slip past it.
const { recorded } = require("tracer-client");
const assert = require("node:assert/strict");
const { execFile, execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const { createServer } = require("node:http");
const net = require("node:net");
const { promisify } = require("node:util");
const { Worker } = require("node:worker_threads");
const { ask } = require("./app.cjs");
const { note, overlapping } = require("./cases.cjs");

const APP = `const { ask } = require(${JSON.stringify(require.resolve("./app.cjs"))});`;
const POOL = `${APP} const { parentPort } = require("node:worker_threads");
  parentPort.on("message", async (it) => parentPort.postMessage(await ask(...it).catch(String)));`;
const SERVICE = `${APP} ask("boot").then(() => {
  const server = require("node:http").createServer(async (_, it) => it.end(await ask("Hi")));
  server.listen(0, "127.0.0.1", () => console.log(server.address().port));
});`;
const CHILD = ["-e", `${APP} ask("Hi").then(console.log)`];

const get = async (port) => (await fetch(`http://127.0.0.1:${port}/`, { method: "POST", body: "." })).text();
const inWorker = async (worker, ...asked) => (worker.postMessage(asked), (await once(worker, "message"))[0]);

function hooksOf(runner) {
  const together = (name, body) =>
    runner.beforeAll ? runner.describe(name, body) : runner.describe(name, { concurrency: true }, body);
  return { before: runner.beforeAll ?? runner.before, after: runner.afterAll ?? runner.after, together };
}

exports.led = ({ test, describe, concurrent, ...runner }) => {
  const { before, after, together } = hooksOf({ describe, ...runner });
  const pool = new Worker(POOL, { eval: true });
  let index, child, port;
  const own = createServer((request, response) =>
    request.resume().on("end", async () => response.end(await ask("Hi").catch(String))),
  );

  before(async () => {
    index = await ask(process.env.QUESTION ?? "index").catch(() => {});
    await once(own.listen(0, "127.0.0.1"), "listening");
    child = spawn("node", ["-e", SERVICE]);
    port = Number(await once(child.stdout, "data"));
  });
  after(async () => {
    own.close().closeAllConnections();
    child.kill();
    await Promise.all([pool.terminate(), ask(`drop ${index}`)]);
  });

  describe("inner", () => {
    before(() => ask("inner").then(() => {}));
    runner.beforeEach(async () => void (await ask(`each ${index}`)));
    runner.afterEach(async () => void (await ask("after each")));
    const run = promisify(execFile);
    test("child", recorded((it) => note(it, async () => (await run("node", CHILD)).stdout)));
    test("blocking", recorded((it) => note(it, () => String(execFileSync("node", CHILD)))));
    test("worker", recorded((it) => note(it, (question) => inWorker(pool, question))));
    test("another_worker", recorded((it) => note(it, (question) => inWorker(pool, question))));
    test("service", recorded((it) => note(it, () => get(port))));
    test("unwrapped", () => assert.ok(index));
  });

  together("together", () => {
    for (const [name, where] of [["own", () => own.address().port], ["child", () => port]]) {
      const body = overlapping(() => get(where()));
      concurrent(`${name}_one`, recorded(body));
      concurrent(`${name}_two`, recorded(body));
    }
  });
};

exports.stopped = ({ test, describe, concurrent, ...runner }) => {
  const { after, together } = hooksOf({ describe, ...runner });
  const far = `http://${process.env.FAR}`;
  const quietly = (work) => recorded(() => Promise.resolve().then(work).catch(() => {}));

  test("bedrock", quietly(() => {
    const { BedrockRuntimeClient, ConverseCommand } = require("@aws-sdk/client-bedrock-runtime");
    const credentials = { accessKeyId: "test", secretAccessKey: "test" };
    const client = new BedrockRuntimeClient({ region: "eu-west-1", endpoint: far, credentials, maxAttempts: 1 });
    return client.send(new ConverseCommand({ modelId: "m", messages: [] })).finally(() => client.destroy());
  }));
  test("socket", quietly(() => once(net.connect(25, "mail.test"), "connect")));
  test("ws", quietly(() => once(new (require("ws"))(`ws://${process.env.FAR}/v1/realtime`), "open")));
  test("worker", quietly(async () => {
    const worker = new Worker(POOL, { eval: true });
    await inWorker(worker, "Hi", `${far}/v1`).finally(() => worker.terminate());
  }));
  test("unwrapped", async () => void (await ask("Hi", `${far}/v1`).catch(() => {})));

  const jobs = [];
  const queue = setInterval(() => jobs.length > 1 && jobs.splice(0).forEach((job) => job()), 10);
  after(() => clearInterval(queue));
  const queued = () => new Promise((done) => jobs.push(() => ask("Hi", `${far}/v1`).then(done, done)));
  together("together", () => {
    concurrent("queued", quietly(queued));
    concurrent("queued_too", quietly(queued));
  });
};
