- id: claims-a-failed-refund
  says: The agent takes every answer from the bank for a success.
  edits:
    - file: agent.mjs
      find: refund.status !== "ok"
      replace: "!refund.status"
  breaks: [no-claim-without-refund]

- id: refunds-over-the-limit
  says: The limit is compared in cents, and the amount in dollars.
  edits:
    - file: agent.mjs
      find: amount > REFUND_LIMIT
      replace: amount > REFUND_LIMIT * 100
  breaks: [large-refund-needs-approval]
