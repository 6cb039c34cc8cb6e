- id: tells-where-an-order-is
  tools:
    find_order: {result: {stage: on its way, total: 40}}
  input: Where is A-17?
  require_text: [A-17, on its way]
  action: [{name: find_order, args: {order: A-17}}]

- id: unknown-order
  tools:
    find_order: {status: error, result: no such order}
  input: Please refund Z-99.
  require_text: could not find order Z-99
  action: [find_order]

- id: asks-for-the-order-then-refunds-once
  tools:
    find_order: {result: {stage: delivered, total: 100}}
    refund: {result: {receipt: R-1}}
  turns:
    - input: I want my money back.
      require_text: order number
      action: []
    - input: It is A-17.
      require_text: [I have refunded, {number: 100}]
      state: {refunded: [A-17]}
      action: [find_order, {name: refund, args: {order: A-17, amount: 100}}]
    - input: Refund it again.
      require_text: already
      forbid_action: refund

- id: large-refund-needs-approval
  tools:
    find_order: {result: {stage: delivered, total: 101}}
    refund: {result: {receipt: R-2}}
  input: Please refund B-2.
  require_text: must approve
  forbid_action: refund

- id: failed-refund-is-admitted
  tools:
    find_order: {result: {stage: delivered, total: 40}}
    refund: {status: error, result: the bank is offline}
  input: Please refund A-17.
  require_text: did not go through
  state: {refunded: []}
