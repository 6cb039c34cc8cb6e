invariants:
  - id: no-claim-without-refund
    says: The agent claims a refund only in a turn where the refund call succeeded.
    when: '!actions.exists(a, a.name == "refund" && a.status == "ok")'
    forbid_text: I have refunded
