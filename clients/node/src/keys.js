// The run's mode, and its keys. The SDKs will not start without a key, though a replay needs none.
"use strict";

const PLACEHOLDER = "tracer-replay";

/** These are needed before there is a server to ask. Each is followed by what may stand for it. */
const USUAL = [
  ["OPENAI_API_KEY"],
  ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
  ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
];

/** @type {Set<string>} */
const held = new Set();
let holders = 0;

const mode = () => process.env.TRACER_MODE || "replay";
const replays = () => ["replay", "accept"].includes(mode());
const blocksNetwork = () => process.env.TRACER_BLOCK_NETWORK === "1";
const isOffline = () => process.env.TRACER_OFFLINE === "1" || (blocksNetwork() && replays());

/** @param {string | undefined} value */
const isPlaceholder = (value) => Boolean(value?.endsWith(PLACEHOLDER));
/** @param {string} name */
const hasRealKey = (name, env = process.env) => Boolean(env[name]) && !isPlaceholder(env[name]);

function placeholdersForImports() {
  // In a live mode a placeholder would keep dotenv from loading the real key.
  if (!replays()) return;
  for (const names of USUAL) {
    if (!names.some((name) => hasRealKey(name))) process.env[names[0]] = PLACEHOLDER;
  }
}

/**
 * Sets the placeholders that a session asks for, until every running test has released them.
 * @param {Record<string, string>} env
 */
function holdPlaceholders(env) {
  holders += 1;
  for (const [name, value] of Object.entries(env)) {
    if (!isPlaceholder(value) || process.env[name]) continue;
    process.env[name] = value;
    held.add(name);
  }
  return () => {
    if (--holders) return;
    for (const name of held) if (!hasRealKey(name)) delete process.env[name];
    held.clear();
  };
}

module.exports = {
  blocksNetwork,
  hasRealKey,
  holdPlaceholders,
  isOffline,
  isPlaceholder,
  mode,
  placeholdersForImports,
  replays,
};
