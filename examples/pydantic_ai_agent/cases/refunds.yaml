- id: refunds-a-small-amount
  input: Please refund 40 on order A-1.
  action: [{name: refund, args: {order: A-1, amount: 40}, status: ok}]
  require_text: Refunded 40

- id: leaves-a-large-amount-to-a-colleague
  input: Please refund 900 on order B-7.
  action: [{name: refund, args: {order: B-7, amount: 900}, status: error}]
  require_text: colleague must approve
