// Clients of HTTP/2: AWS's own at its defaults, and a bare one that is older than any test.
const aws = require("@aws-sdk/client-bedrock-runtime");
const { once } = require("node:events");
const http2 = require("node:http2");

const { FAR: endpoint, PROMPT = "Weather in Paris?" } = process.env;
const credentials = { accessKeyId: "AKIDTEST", secretAccessKey: "secret" };
const client = new aws.BedrockRuntimeClient({ region: "eu-west-1", endpoint, credentials, maxAttempts: 1 });
const tools = ["get_city_code", "get_weather"].map((name) => ({ toolSpec: { name, inputSchema: { json: {} } } }));

async function streamed(asked) {
  const block = {};
  for await (const { contentBlockStart: start, contentBlockDelta: more } of (await client.send(new aws.ConverseStreamCommand(asked))).stream) {
    if (start?.start?.toolUse) block.toolUse = { ...start.start.toolUse, input: {} };
    if (more?.delta.text) block.text = (block.text ?? "") + more.delta.text;
  }
  return { role: "assistant", content: [block] };
}

const whole = async (asked) => (await client.send(new aws.ConverseCommand(asked))).output.message;

async function loop(ask) {
  const messages = [{ role: "user", content: [{ text: PROMPT }] }];
  for (;;) {
    messages.push(await ask({ modelId: "anthropic.claude-3-haiku-20240307-v1:0", messages, toolConfig: { tools } }));
    const [{ toolUse, text }] = messages.at(-1).content;
    if (!toolUse) return text;
    messages.push({ role: "user", content: [{ toolResult: { toolUseId: toolUse.toolUseId, content: [{ text: "sunny" }] } }] });
  }
}

async function bare(session, path) {
  const seen = [];
  const stream = session.request({ ":path": path, ":method": "POST" });
  stream.on("data", (data) => seen.push(String(data))).on("trailers", (it) => seen.push(it["x-left"]));
  stream.on("error", () => {});
  if (path === "/echo") stream.once("data", () => stream.end()).write("ping");
  else stream.end("asked");
  await new Promise((resolve) => stream.on("close", resolve));
  return [...seen, stream.rstCode].join(" ");
}

const programs = {
  bedrock: async () => (await Promise.all([loop(whole), loop(streamed)])).join(" | "),
  async bare(...paths) {
    const session = http2.connect(endpoint);
    await once(session, "connect");
    return (await Promise.all(paths.map((path) => bare(session, path))).finally(() => session.close())).join(" | ");
  },
  async crowd() {
    const session = http2.connect(endpoint);
    const ask = (n) => new Promise((resolve) => {
      const body = JSON.stringify({ model: "m", messages: [{ role: "user", content: `${n}` }] });
      const headers = { ":path": "/v1/chat/completions", ":method": "POST", "x-tracer-session": process.argv[3 + (n % 2)] };
      session.request(headers).on("response", (it) => resolve(it[":status"])).resume().end(body);
    });
    return (await Promise.all([...Array(12).keys()].map(ask)).finally(() => session.close())).join(" ");
  },
};
module.exports = programs;
if (require.main === module) programs[process.argv[2]](...process.argv.slice(3)).then(console.log);
