import { expect, test as base } from "vitest";
import { recorded } from "tracer-client";
import { ask } from "./app.cjs";

const around = (name) => async ({}, use) => {
  await use(await ask(name));
  await ask(`drop ${name}`);
};
const test = base.extend({ index: [around("index"), { scope: "file" }], user: around("user") });

for (const name of ["first", "second"]) {
  test(name, recorded(async (_, { index, user }) => expect(await ask(index + user)).toMatch("Answer")));
}
