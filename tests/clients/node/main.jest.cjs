const { common, note, overlapping } = require("./cases.cjs");
const { recorded } = require("tracer-client");
const { OpenAI } = require("openai");

common({ test, describe, before: beforeAll, after: afterAll });

describe("together", () => {
  const body = overlapping();
  test.concurrent("one", recorded(body));
  test.concurrent("two", recorded(body));
});

const openai = new OpenAI();
test.each([["a", 1]])("each_%s", recorded(async (recording, ...row) => {
  expect(row).toEqual(["a", 1]);
  await note(recording, async (input) => (await openai.responses.create({ model: "m", input })).output_text);
}));
