import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import type { Page } from "@playwright/test";
import { expect, test } from "tracer-client/playwright";

const note = (said: unknown) =>
  appendFileSync("answers.jsonl", `${JSON.stringify([test.info().title, said])}\n`);

async function chat(page: Page, query = "", before = async () => {}) {
  await page.goto(`/${query}`);
  await page.getByLabel("Message").fill(process.env.PROMPT ?? "Hi");
  await before();
  await page.getByText("Send").click();
  await expect(page.locator("output")).toContainText("Done.");
  return page.locator("output").textContent();
}

for (const [name, other] of [["left", "right"], ["right", "left"]]) {
  test(`at_once_${name}`, async ({ page }) => {
    const meet = async () => {
      writeFileSync(`${name}.${process.ppid}`, "");
      await expect.poll(() => existsSync(`${other}.${process.ppid}`)).toBe(true);
    };
    note(await chat(page, "", meet));
  });
}

for (const way of process.env.WAYS?.split(",") ?? []) {
  test(`by_${way}`, async ({ page }) => note(await chat(page, `?by=${way}`)));
}

test("by_request", async ({ request }) => note(await (await request.post("/chat", { data: "Hi" })).text()));

test("by_socket", async ({ page }) => {
  await page.goto("/");
  const talk = () =>
    new Promise((resolve) => {
      const socket = new WebSocket(`ws://${location.host}/`);
      socket.onopen = () => socket.send("Hi");
      socket.onmessage = ({ data }) => resolve(data);
    });
  note(await page.evaluate(talk));
});

test("elsewhere", async ({ page }) => {
  await page.goto("/");
  await page.evaluate((url) => fetch(url!, { mode: "no-cors" }).then(() => {}), process.env.OTHER_SITE);
});

test.describe(() => {
  test.use({ tracer: { script: ["Scripted."] } });
  test("scripted", async ({ page, recording }) => {
    expect(await chat(page)).toBe("Scripted. Done.");
    expect(await recording.exchanges()).toHaveLength(1);
  });
});

test("flaky", async ({ page }, { retry }) => {
  test.skip(!process.env.PROJECTS);
  note(await chat(page));
  expect(retry).toBe(1);
});

test("known_to_fail", async ({ page }) => {
  test.skip(!process.env.PROMPT);
  test.fail();
  expect(await chat(page)).toBe("Never.");
});
