// A function's arguments, results and errors as JSON, and back. Reading one runs nothing.
"use strict";
const { Buffer } = require("node:buffer");
const { types } = require("node:util");

const DEEPEST = 100;
const BUILT_IN = [Error, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

/** @type {Record<string, [(value: any) => boolean, (value: any) => any, (value: any) => any]>} */
const KINDS = {
  undefined: [(value) => value === undefined, () => null, () => undefined],
  float: [(value) => typeof value === "number", String, Number],
  bigint: [(value) => typeof value === "bigint", String, BigInt],
  datetime: [types.isDate, (value) => value.toJSON(), (text) => new Date(text ?? NaN)],
  bytes: [Buffer.isBuffer, (value) => value.toString("base64"), (text) => Buffer.from(text, "base64")],
  Uint8Array: [types.isUint8Array, (value) => [...value], (items) => Uint8Array.from(items)],
  set: [types.isSet, (value) => [...value], (items) => new Set(items)],
  Map: [types.isMap, (value) => [...value], (pairs) => new Map(pairs)],
  dict: [isPlain, Object.entries, Object.fromEntries],
};

/**
 * Says whether a value is a plain object, also in jest's sandbox, which has an Object of its own.
 * @param {any} value
 */
function isPlain(value) {
  const parent = typeof value === "object" ? Object.getPrototypeOf(value) : Function.prototype;
  return parent === null || Object.getPrototypeOf(parent) === null;
}

/** @param {object} object @param {(child: any) => unknown} change */
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, child]) => [key, change(child)]));

/** @param {any} value @returns {any} */
function stored(value, depth = 0) {
  if (["string", "boolean"].includes(typeof value)) return value;
  if (value === null || Number.isFinite(value)) return value;
  if (depth > DEEPEST) throw new TypeError("a value that holds itself, or is nested too deeply");
  const inner = (/** @type {unknown} */ child) => stored(child, depth + 1);
  if (Array.isArray(value)) return Array.from(value, inner);
  if (isPlain(value) && !("$type" in value)) return mapValues(value, inner);
  const [$type, kind] = Object.entries(KINDS).find(([, [is]]) => is(value)) ?? [];
  if (!kind) throw new TypeError(`a value of type ${value.constructor?.name ?? typeof value}`);
  return { $type, value: inner(kind[1](value)) };
}

/** @param {any} value @returns {any} */
function restored(value) {
  if (Array.isArray(value)) return value.map(restored);
  if (value === null || typeof value !== "object") return value;
  if (!("$type" in value)) return mapValues(value, restored);
  if (!Object.hasOwn(KINDS, value.$type)) {
    throw new TypeError(`Tracer: the recording holds a ${value.$type}, which Node cannot make.`);
  }
  return KINDS[value.$type][2](restored(value.value));
}

/**
 * Makes `old` equal to `now` and gives it, or gives `now` where `old` cannot be changed. The program
 * may hold on to a part of an argument, so the parts keep their identity too.
 * @param {any} old @param {any} now @returns {any}
 */
function become(old, now) {
  const spelt = (/** @type {unknown} */ value) => JSON.stringify(stored(value));
  if (spelt(old) === spelt(now)) return old;
  if (old && now && Object.isFrozen(old) && (Array.isArray(old) || isPlain(old))) {
    // Either what it holds has changed, or the function put another in its place.
    for (const key of Object.keys(old)) become(old[key], now[key]);
    return spelt(old) === spelt(now) ? old : now;
  } else if (Array.isArray(old) && Array.isArray(now)) {
    // An item that only moved stays itself. One that changed is taken for the one in its place.
    const left = new Map(old.entries());
    const take = (/** @type {number} */ n) => [left.get(n), left.delete(n)][0];
    const texts = old.map(spelt);
    /** @param {string} text */
    const placeOf = (text) => texts.findIndex((t, n) => t === text && left.has(n));
    const moved = now.map((item) => take(placeOf(spelt(item))));
    const items = now.map((item, n) => moved[n] ?? become(take(n), item));
    old.length = 0;
    for (const item of items) old.push(item);
  } else if (types.isMap(old) && types.isMap(now)) {
    const pairs = [...now].map(([key, value]) => [key, become(old.get(key), value)]);
    old.clear();
    for (const [key, value] of pairs) old.set(key, value);
  } else if (types.isSet(old) && types.isSet(now)) {
    old.clear();
    for (const item of now) old.add(item);
  } else if (types.isDate(old) && types.isDate(now)) {
    old.setTime(now.getTime());
  } else if (types.isUint8Array(old) && types.isUint8Array(now) && old.length === now.length) {
    old.set(now);
  } else if (old && now && isPlain(old) && isPlain(now)) {
    for (const key of Object.keys(old)) if (!Object.hasOwn(now, key)) delete old[key];
    for (const [key, child] of Object.entries(now)) {
      const value = become(Object.hasOwn(old, key) ? old[key] : undefined, child);
      Object.defineProperty(old, key, { value, configurable: true, writable: true, enumerable: true });
    }
  } else {
    return now;
  }
  return old;
}

/**
 * Stores an object's members, and leaves out any that cannot be stored, such as a socket.
 * @param {object} object
 */
function storable(object) {
  const pairs = Object.entries(object).flatMap(([name, value]) => {
    try {
      return [[name, stored(value)]];
    } catch {
      return [];
    }
  });
  return Object.fromEntries(pairs);
}

/** A timeout or an abort is a DOMException, which Node does not count as native. @param {any} error */
const isError = (error) => types.isNativeError(error) || error?.[Symbol.toStringTag] === "DOMException";

/** @param {any} error @returns {object} */
function storedError(error) {
  if (typeof error === "string") return { message: error, thrown: true };
  if (!isError(error)) return { message: String(error), thrown: true, ...storable({ value: error }) };
  const [type, attributes] = [error.constructor.name, storable(error)];
  const builtIn = BUILT_IN.find((each) => each.name === type);
  const isImplied = "name" in attributes || error.name === (builtIn ?? Error).name;
  return {
    type,
    message: error.message,
    ...(!isImplied && { name: error.name }),
    ...(Object.keys(attributes).length && { attributes }),
    ...(type === "AggregateError" && { members: error.errors.map(storedError) }),
  };
}

/**
 * @param {any} described
 * @param {Function[]} classes The application's own, of which an error gets the prototype only.
 * @returns {unknown}
 */
function restoredError({ type, message, name, attributes, members = [], thrown, value }, classes) {
  if (thrown) return value === undefined ? message : restored(value);
  let error;
  if (type === "DOMException") {
    error = new globalThis.DOMException(message, name);
  } else if (type === "AggregateError") {
    const inner = (/** @type {unknown} */ member) => restoredError(member, classes);
    error = new AggregateError(members.map(inner), message);
  } else {
    const kind = [...classes, ...BUILT_IN].find((each) => each.name === type);
    error = Object.setPrototypeOf(new Error(message), (kind ?? Error).prototype);
  }
  const open = { configurable: true, writable: true };
  if (name && name !== error.name) Object.defineProperty(error, "name", { ...open, value: name });
  for (const [key, value] of Object.entries(restored(attributes ?? {}))) {
    Object.defineProperty(error, key, { ...open, value, enumerable: true });
  }
  return error;
}

module.exports = { become, isPlain, restored, restoredError, stored, storedError };
