// A streaming chat on the Vercel AI SDK. `?by=` chooses another way for the call to take.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, streamText } from "ai";
import { WebSocketServer } from "ws";

const model = createOpenAI().chat("m");
const system = (await generateText({ model, prompt: process.env.GREETING ?? "Boot" })).text;
const ask = async (prompt) => (await generateText({ model, system, prompt })).text;
const CHILD = `fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST",
  body: '{"model":"m","messages":[{"role":"user","content":"Hi"}]}' }).then((it) => it.json())
  .then((it) => console.log(it.choices[0].message.content))`;

const server = createServer(async (request, response) => {
  if (request.method === "GET") return response.end(readFileSync("index.html"));
  const prompt = await text(request);
  if (request.url.endsWith("child")) return response.end(execFileSync("node", ["-e", CHILD]));
  await sleep(20);
  streamText({ model, system, prompt, onError() {} }).pipeTextStreamToResponse(response);
}).listen(process.env.PORT);

new WebSocketServer({ server }).on("connection", (socket) =>
  socket.on("message", async (prompt) => socket.send(await ask(`${prompt}`))),
);
