import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { recorded } from "tracer-client";
import { common, note, overlapping } from "./cases.cjs";
import { ask } from "./app.cjs";

common({ test, describe, before: beforeAll, after: afterAll });

describe("together", () => {
  const body = overlapping();
  test.concurrent("one", recorded(body));
  test.concurrent("two", recorded(body));
  test.concurrent("beside", async () => {
    expect(await ask("Hi", process.env.OTHER_URL)).toBe("You said: Hi");
  });
});

test.each([["a", 1]])("each_%s", recorded(async (recording, ...row) => {
  expect(row).toEqual(["a", 1]);
  await note(recording);
}));

const withCity = test.extend({ city: async ({}, use) => use("Paris") });
withCity("fixture", recorded((recording, { city }) => expect(city).toBe("Paris")));
withCity.concurrent.for([7])("for_%i", recorded(async (recording, number, { city }) => {
  expect([number, city]).toEqual([7, "Paris"]);
  await note(recording);
}));

test("soft", recorded(async () => expect.soft(await ask("Hi").catch(String)).toBe("never")));
test.concurrent.each([1])("nameless", recorded(() => {}));
