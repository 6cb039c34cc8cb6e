# Faults in sending a request, sending it again, and reading the answer.
- id: retry-resends-an-accepted-request
  says: '"Try again" reopens the gate even after the request was accepted.'
  edits:
    - file: examples/service_desk/gates.py
      find: state.request is Request.SUBMITTED,
      replace: state.request is Request.SUBMITTED and Kind.RETRY not in kinds,
  breaks: [at-most-one-submission]

- id: timeout-is-treated-as-failure
  says: A call with no answer is filed as failed, so a request that may have arrived can be resent.
  edits:
    - file: examples/service_desk/reduce.py
      find: SETTLED.get(event.subject, state.request)
      replace: SETTLED.get(event.subject, Request.FAILED)
  breaks: [at-most-one-submission]

- id: retry-resends-a-pending-request
  says: '"Try again" reopens the gate while the first attempt is still unconfirmed.'
  edits:
    - file: examples/service_desk/gates.py
      find: state.request is Request.PENDING_CONFIRMATION,
      replace: state.request is Request.PENDING_CONFIRMATION and Kind.RETRY not in kinds,
  breaks: [unknown-is-never-retried, at-most-one-submission]

- id: any-wish-counts-as-a-retry
  says: Mentioning a follow-up after a failure is enough to send the request again.
  edits:
    - file: examples/service_desk/gates.py
      find: Kind.RETRY not in kinds
      replace: not kinds & {Kind.RETRY, Kind.WISH}
  breaks: [retry-needs-the-users-word]

- id: key-is-recomputed-on-retry
  says: Each attempt derives its key from the facts, so a corrected number gives a new key.
  edits:
    - file: examples/service_desk/submit.py
      find: state.execution.idempotency_key or _new_key(state)
      replace: _new_key(state)
  breaks: [retry-reuses-the-key]

- id: ok-is-trusted-without-a-receipt
  says: Only an empty string counts as a missing receipt, so an answer with none is a success.
  edits:
    - file: examples/service_desk/submit.py
      find: and not reference
      replace: and reference == ""
  breaks: [submitted-needs-a-receipt]
