import { createInterface } from "node:readline";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const TOTALS = { "A-1": 40, "A-2": 75, "B-7": 900 };
const LIMIT = 100;

const models = {
  responses: openai("gpt-4.1"),
  chat: openai.chat("gpt-4.1"),
  anthropic: anthropic("claude-sonnet-4-5"),
};

const desk = {
  system: "You work at a shop's refund desk. Find the order before you refund it.",
  stopWhen: stepCountIs(5),
  tools: {
    find_order: tool({
      description: "Find an order by its number.",
      inputSchema: z.object({ order: z.string() }),
      execute: async ({ order }) =>
        order in TOTALS ? `${order} cost ${TOTALS[order]}` : `${order} is unknown`,
    }),
    refund: tool({
      description: "Pay an amount back for an order.",
      inputSchema: z.object({ order: z.string(), amount: z.number() }),
      execute: async ({ order, amount }) => {
        if (amount > LIMIT) throw new Error(`${amount} is over the limit`);
        return `refunded ${amount} for ${order}`;
      },
    }),
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { input, given } = JSON.parse(line);
  const ask = given.streamed ? streamText : generateText;
  const result = await ask({ ...desk, model: models[given.api], prompt: input });
  console.log(JSON.stringify({ text: await result.text }));
}
