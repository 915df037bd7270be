import { recorded } from "tracer-client";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { ChatOpenAI } from "@langchain/openai";
import { streamText } from "ai";
import OpenAI from "openai";
import { test } from "vitest";
import { note } from "./cases.cjs";

const baseURL = process.env.OPENAI_BASE_URL;
const [openai, anthropic] = [new OpenAI(), new Anthropic()];
const vercel = createOpenAI({ baseURL })("gpt-4o");
const langchain = new ChatOpenAI({ model: "gpt-4o", configuration: { baseURL } });
const asked = (content) => ({ model: "m", max_tokens: 9, messages: [{ role: "user", content }] });

test.for(Object.entries({
  openai: (text) => openai.chat.completions.stream(asked(text)).finalContent(),
  anthropic: async (text) => (await anthropic.messages.create(asked(text))).content[0].text,
  vercel: (prompt) => streamText({ model: vercel, prompt }).text,
  langchain: async (text) => (await langchain.invoke(text)).text,
}))("%s", recorded((recording, [, asking]) => note(recording, asking)));
