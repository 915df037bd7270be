import assert from "node:assert/strict";
import { test } from "node:test";
import { recorded } from "tracer-client";

class TooMany extends RangeError {}

const THROWN = {
  timeout: new DOMException("Too slow", "TimeoutError"),
  several: new AggregateError([new TypeError("One"), "two"], "All failed"),
  object: { code: 7, at: new Date(0) },
  number: 404,
  nothing: null,
  unlisted: new TooMany("Over 9"),
};

test("thrown", recorded((recording) => {
  const fail = recording.tool((kind) => {
    throw process.env.TRACER_MODE === "update" ? THROWN[kind] : "ran in a replay";
  }, { name: "fail" });
  const caught = {};
  for (const kind of Object.keys(THROWN)) {
    try {
      fail(kind);
    } catch (error) {
      caught[kind] = error;
    }
  }
  const { timeout, several, unlisted, object, number, nothing } = caught;
  assert.deepEqual([timeout.constructor, timeout.name, timeout.code], [DOMException, "TimeoutError", 23]);
  assert.deepEqual([several.constructor, several.errors], [AggregateError, THROWN.several.errors]);
  assert.equal(String(unlisted), "RangeError: Over 9");
  assert.deepEqual([object, number, nothing], [THROWN.object, 404, null]);
}));

test("what a function does to its arguments", recorded((recording) => {
  const restock = recording.tool((cart, seen) => {
    assert.equal(process.env.TRACER_MODE, "update");
    cart.lines.reverse().push({ name: "tea" });
    delete cart.draft;
    seen.add("tea");
  }, { name: "restock" });
  const [first, seen] = [{ name: "jam" }, new Set()];
  const cart = { lines: [first, { name: "egg" }], draft: true };
  restock(cart, seen);
  assert.deepEqual(cart, { lines: [{ name: "egg" }, { name: "jam" }, { name: "tea" }] });
  assert.deepEqual([cart.lines[1] === first, [...seen]], [true, ["tea"]]);
}));

test("a frozen part of an argument is replaced", recorded((recording) => {
  const pay = recording.tool((order) => {
    Object.assign(order, { status: { name: "paid" }, steps: ["ship"] });
    order.audit.log.push("paid");
  }, { name: "pay" });
  const [status, steps, audit] = [{ name: "unpaid" }, ["pay"], { log: [] }].map(Object.freeze);
  const order = { status, steps, audit };
  pay(order);
  assert.deepEqual(order, { status: { name: "paid" }, steps: ["ship"], audit: { log: ["paid"] } });
  assert.equal(order.audit, audit);
}));
