// Replay from Node: one `tracer replay` for the file, and a recording loaded for each test.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";
import OpenAI from "openai";

let server, url;

before(async () => {
  const folder = fileURLToPath(new URL("../../recordings", import.meta.url));
  server = spawn(process.env.TRACER ?? "tracer", ["replay", folder, "--port", "0"]);
  for await (const line of createInterface(server.stderr)) {
    url = line.match(/^Listening on (\S+)/)?.[1];
    if (url) return;
    console.error(line);
  }
  throw new Error("tracer did not start");
});
after(() => server.kill());

async function load(recording) {
  const reply = await fetch(`${url}/_tracer/load`, { method: "POST", body: JSON.stringify({ recording }) });
  assert.ok(reply.ok, await reply.text());
}
const verdict = async () => (await fetch(`${url}/_tracer/verdict`)).json();

function tool(name, argument) {
  const parameters = { type: "object", properties: { [argument]: { type: "string" } } };
  return { type: "function", function: { name, parameters } };
}

async function agent(weather) {
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "unused" });
  const tools = [tool("get_city_code", "city"), tool("get_weather", "code")];
  const messages = [
    { role: "system", content: `You report the weather. Today is ${new Date().toISOString().slice(0, 10)}.` },
    { role: "user", content: "What is the weather in Paris?" },
  ];
  for (;;) {
    const { message } = (await client.chat.completions.create({ model: "gpt-4o", messages, tools })).choices[0];
    if (!message.tool_calls) return message.content;
    messages.push(message);
    for (const call of message.tool_calls) {
      const content = call.function.name === "get_city_code" ? "PAR" : weather;
      messages.push({ role: "tool", tool_call_id: call.id, content });
    }
  }
}

test("the agent reports the weather", async () => {
  await load("test_weather/test_openai.json");
  assert.equal(await agent("sunny"), "It is sunny in Paris.");
  assert.equal((await verdict()).ok, true);
});

test("a changed tool result is a miss", async () => {
  await load("test_weather/test_openai.json");
  await assert.rejects(agent("hail"), /step 3 of 3 differs/);
  assert.equal((await verdict()).ok, false);
});
