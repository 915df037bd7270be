import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { after, before, describe, test } from "node:test";
import * as newer from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { recorded } from "tracer-client";
import { note } from "./cases.cjs";

let events;
const service = createServer(async (request, response) => {
  const { shop } = await import("./shop.mjs");
  if (request.url === "/sse") return shop().connect((events = new SSEServerTransport("/to", response)));
  if (request.url.startsWith("/to")) return events.handlePostMessage(request, response);
  const transport = new StreamableHTTPServerTransport({});
  await shop().connect(transport);
  return transport.handleRequest(request, response);
});
before(() => new Promise((resolve) => service.listen(0, "127.0.0.1", resolve)));
after(() => void service.close().closeAllConnections());
const at = (path) => new URL(`http://127.0.0.1:${service.address().port}${path}`);

const refunding = (transport, Kind = Client, options = {}) => (recording) =>
  note(recording, async () => {
    const client = new Kind({ name: "app", version: String(Math.random()) }, options);
    await client.connect(transport());
    const { content } = await client.callTool({ name: "refund" }).finally(() => client.close());
    return content[0].text;
  });

describe("servers", { concurrency: true }, () => {
  const shim = { command: process.env.SHIM, args: ["mcp", "--", "node", "shop.mjs", "stdio"] };
  for (const name of ["one", "two"]) test(name, recorded(refunding(() => new StdioClientTransport(shim))));
  test("sse", recorded(refunding(() => new SSEClientTransport(at("/sse")))));
  const http = () => new newer.StreamableHTTPClientTransport(at("/mcp"));
  test("http", recorded(refunding(http, newer.Client, { versionNegotiation: { mode: "auto" } })));
});

class Refused extends Error {}

function draw({ most }) {
  appendFileSync("effects.log", "draw\n");
  if (most < 0) throw Object.assign(new Refused("Too few"), { most });
  return { number: Math.random() * most, on: new Date(0), seen: new Set([1n]), none: undefined };
}

test("functions", recorded(async (recording) => {
  const twin = recording.tool(draw, { errors: [Refused] });
  const later = recording.tool((input) => Promise.resolve(draw(input)), { name: "later" });
  const { number, ...rest } = twin({ most: 5 }, { toolCallId: "a", abortSignal: AbortSignal.abort() });
  assert.deepEqual(rest, { on: new Date(0), seen: new Set([1n]), none: undefined });
  assert.throws(() => twin({ most: -1 }), (error) => error instanceof Refused && error.most === -1);
  await note(recording, () => later({ most: 2 }).then((drawn) => `${number} ${drawn.number}`));
}));

test("options", recorded((recording) => {
  const greet = recording.tool((name, { context }) => `${context} ${name}`, { name: "greet" });
  const contexts = process.env.TRACER_MODE === "update" ? ["Dear", "Hi"] : ["Hi", "Dear"];
  const { signal } = new AbortController();
  for (const context of contexts) assert.equal(greet("Ann", { context, signal }), `${context} Ann`);
}));

test("unstorable", recorded((recording) => {
  assert.throws(() => recording.tool(draw)({ most: new URL("https://a.test") }));
}));
