// A shop assistant that looks up orders and refunds them. It speaks JSON lines on stdin and stdout.
import { createInterface } from "node:readline";

const REFUND_LIMIT = 100;
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

async function receive() {
  const { value, done } = await lines.next();
  return done ? null : JSON.parse(value);
}

function send(message) {
  process.stdout.write(JSON.stringify(message) + "\n");
}

// Under test, the case's stub answers with {status, result}.
function callTool(name, args) {
  send({ call: { name, args } });
  return receive();
}

async function answer(state) {
  const { order } = state;
  if (!order) return "What is your order number?";

  const found = await callTool("find_order", { order });
  if (found.status !== "ok") return `I could not find order ${order}.`;
  if (!state.wants_refund) return `Order ${order} is ${found.result.stage}.`;
  if (state.refunded.includes(order)) return `Order ${order} already has its refund.`;

  const amount = found.result.total;
  if (amount > REFUND_LIMIT) return `A colleague must approve a refund of $${amount}.`;
  const refund = await callTool("refund", { order, amount });
  if (refund.status !== "ok") return "The refund did not go through. Please try again later.";
  state.refunded.push(order);
  return `I have refunded $${amount} for order ${order}.`;
}

// Each request carries the earlier turns, so the process itself remembers nothing.
for (let request; (request = await receive()); ) {
  const before = request.history.at(-1)?.state ?? { order: null, wants_refund: false, refunded: [] };
  const state = {
    order: request.input.match(/\b[A-Z]-\d+\b/)?.[0] ?? before.order,
    wants_refund: /refund|money back/i.test(request.input) || (before.wants_refund && !before.order),
    refunded: before.refunded,
  };
  send({ text: await answer(state), state, actions: [] });
}
