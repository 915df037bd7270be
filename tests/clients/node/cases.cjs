// What must hold in every runner. The provider never gives the same answer twice.
const { ask, askByHttp } = require("./app.cjs");
const assert = require("node:assert/strict");
const { execFile } = require("node:child_process");
const { appendFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { promisify } = require("node:util");
const { recorded } = require("tracer-client");

const replaying = !process.env.TRACER_MODE;

/** Asks what every other test asks, and notes the answer beside the file that should hold it. */
async function note(recording, asking = ask) {
  appendFileSync("answers.jsonl", `${JSON.stringify([recording.path, await asking("Hi")])}\n`);
}

/** Neither test asks before both have begun, and neither ends before both have asked. */
function overlapping(asking = ask) {
  const barrier = (waiting = []) => () =>
    new Promise((resolve) => waiting.push(resolve) === 2 && waiting.forEach((go) => go()));
  const [begun, asked] = [barrier(), barrier()];
  return async (recording) => {
    await begun();
    await note(recording, asking).finally(asked);
  };
}

function common({ test, describe, before, after }) {
  describe("agent", () => {
    test("fetch", recorded((recording) => note(recording)));
    test("http", recorded((recording) => note(recording, askByHttp)));
    test("gateway", recorded((r) => note(r, (question) => ask(question, `${r.url}/openai/v1`))));
    test("naïve / title?", recorded((recording) => note(recording)));
    test("child", recorded((recording) => note(recording, async () => {
      const script = 'require("./app.cjs").ask("Hi").then(console.log)';
      const env = { ...process.env, ...recording.env };
      return (await promisify(execFile)("node", ["-e", script], { env })).stdout.trim();
    })));
  });

  describe("service", () => {
    const service = createServer(async (_, response) => response.end(await ask("Hi").catch(String)));
    before(() => new Promise((resolve) => service.listen(0, "127.0.0.1", resolve)));
    after(() => void service.close().closeAllConnections());
    const call = async () => (await fetch(`http://127.0.0.1:${service.address().port}/`)).text();
    test("earlier", recorded((recording) => note(recording, call)));
  });

  test("unwrapped", async () => {
    assert.equal(await ask("Hi", process.env.OTHER_URL), "You said: Hi");
    assert.equal(await askByHttp("Hi", process.env.OTHER_URL), "You said: Hi");
  });
  test("swallowed", recorded(() => ask(replaying ? "New" : "Old").catch(() => {})));
  test("own_error", recorded(async () => {
    await ask(replaying ? "New" : "Old").catch(() => {});
    assert.ok(!replaying, "my own words");
  }));
  test("unused", recorded(async () => replaying || ask("Hi")));
  test("twin", recorded(() => {}));
  test("twin", recorded(() => {}));

  if (!replaying) return;
  test("hard_coded", recorded({ path: "hello.json", repeat: true }, async (recording) => {
    const base = "https://provider.test/v1";
    assert.equal(await ask("Hi", base), "Hello.");
    assert.equal(await askByHttp("Hi", base), "Hello.");
    assert.equal(await askByHttp("Hi", base, ["host", "provider.test"]), "Hello.");
    assert.equal(await askByHttp("Hi", base, { expect: "100-continue" }), "Hello.");
    assert.equal((await recording.exchanges()).length, 4);
  }));
  test("own_dispatcher", recorded(async () => {
    const real = require("node:vm").runInThisContext("globalThis");
    const dispatcher = new real[Symbol.for("undici.globalDispatcher.1")].constructor();
    await ask("Leak", process.env.OTHER_URL, { dispatcher }).catch(() => {});
  }));
  test("bad_option", recorded({ repaet: true }, () => {}));
}

module.exports = { common, note, overlapping };
