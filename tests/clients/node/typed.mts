import { recorded } from "tracer-client";
import { test } from "vitest";

test("context", recorded({ fault: "2:429" }, async (recording, { expect }) => {
  expect((await recording.toolCalls())[0].name.length).toBe(1);
}));
test.for([1])("rows", recorded((recording, row) => row.toFixed() + recording.path));
// @ts-expect-error There is no such option.
recorded({ repaet: true }, () => {});
