import https from "node:https";
import { json } from "node:stream/consumers";
import { http, HttpResponse, passthrough } from "msw";
import { setupServer } from "msw/node";
import { afterAll, beforeAll, expect, test } from "vitest";
import { recorded } from "tracer-client";

const mocks = setupServer(http.get("https://shop.test/price", () => HttpResponse.json(5)));
beforeAll(() => mocks.listen({ onUnhandledRequest: "error" }));
afterAll(() => mocks.close());

async function askBothWays() {
  const { ask, askByHttp } = await import("./app.cjs");
  expect([await ask("Hi"), await askByHttp("Ho")].join()).toMatch(/Answer.*Answer/);
}

test("mocked", recorded(async () => {
  expect(await (await fetch("https://shop.test/price")).json()).toBe(5);
  expect(await json(await new Promise((done) => https.get("https://shop.test/price", done)))).toBe(5);
  await expect(fetch("https://shop.test/other")).rejects.toThrow();
}));
test("unhandled", recorded(askBothWays));
test("passed", recorded(() => {
  mocks.use(http.post(`${process.env.OPENAI_BASE_URL}/chat/completions`, passthrough));
  return askBothWays();
}));
