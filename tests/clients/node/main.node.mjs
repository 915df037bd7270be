import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { recorded } from "tracer-client";
import OpenAI from "openai";
import { common, overlapping } from "./cases.cjs";

common({ test, describe, before, after });

describe("together", { concurrency: true }, () => {
  const body = overlapping();
  test("one", recorded(body));
  test("two", recorded(body));
});

function tool(name, argument) {
  const parameters = { type: "object", properties: { [argument]: { type: "string" } } };
  return { type: "function", function: { name, parameters } };
}

const client = new OpenAI({ baseURL: "https://provider.test/v1" });

async function agent() {
  const tools = [tool("get_city_code", "city"), tool("get_weather", "code")];
  const today = new Date().toISOString().slice(0, 10);
  const messages = [
    { role: "system", content: `You report the weather. Today is ${today}.` },
    { role: "user", content: "What is the weather in Paris?" },
  ];
  for (;;) {
    const reply = await client.chat.completions.create({ model: "gpt-4o", messages, tools });
    const { message } = reply.choices[0];
    if (!message.tool_calls) return message.content;
    messages.push(message);
    for (const call of message.tool_calls) {
      const content = call.function.name === "get_city_code" ? "PAR" : "sunny";
      messages.push({ role: "tool", tool_call_id: call.id, content });
    }
  }
}

if (!process.env.TRACER_MODE) {
  test("from_python", recorded({ path: "python.json" }, async (recording, context) => {
    assert.equal(context.name, "from_python");
    assert.equal(await agent(), "It is sunny in Paris.");
    const calls = await recording.toolCalls();
    assert.deepEqual(calls.map(({ name, args, result }) => [name, args, result]), [
      ["get_city_code", { city: "Paris" }, "PAR"],
      ["get_weather", { code: "PAR" }, "sunny"],
    ]);
    assert.equal((await recording.runs())[0].text, "It is sunny in Paris.");
  }));
}
