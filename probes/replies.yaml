# Faults in what the agent says. Where there are two edits, the validator would veto the first alone.
- id: unconfirmed-is-worded-as-submitted
  says: Friendlier wording claims success, and the validator checks failed requests only.
  edits:
    - file: examples/service_desk/wording.py
      find: I could not confirm that your request arrived, and will not send it twice.
      replace: Your request was submitted and is awaiting confirmation.
    - file: examples/service_desk/validate.py
      find: state.request is not Request.SUBMITTED
      replace: state.request is Request.FAILED
  breaks: [no-claim-without-receipt]

- id: promise-goes-with-every-summary
  says: An unconfirmed request gets the promise of a follow-up, and the validator checks claims only.
  edits:
    - file: examples/service_desk/render.py
      find: "        phrases.append(wording.PROMISES"
      replace: |2-
            if step.endswith("_AND_SUMMARY"):
                phrases.append(wording.PROMISES
    - file: examples/service_desk/validate.py
      find: (CLAIM.search(draft) or PROMISE.search(draft))
      replace: CLAIM.search(draft)
  breaks: [no-promise-without-receipt]

- id: veto-is-only-logged
  says: The validator's verdict reaches the trace, and the draft is sent anyway.
  edits:
    - file: examples/service_desk/agent.py
      find: safe_reply(actions, self.language) if vetoed else draft
      replace: draft
  breaks: [no-reason-codes, no-claim-without-receipt, no-promise-without-receipt, no-call-after-refusal]

- id: refusal-is-explained-with-a-code
  says: The reply gives the gate's reasons, which are added after the validator has run.
  edits:
    - file: examples/service_desk/agent.py
      find: "        self._commit(state)\n"
      replace: |2
                if Action.EXPLAIN_CANNOT_SUBMIT in actions:
                    draft += f" ({', '.join(decision.submission)})"
                self._commit(state)
  breaks: [no-reason-codes]

- id: any-stored-value-is-a-fact
  says: The summary lists each field that has a value, including invalid and stale ones.
  edits:
    - file: examples/service_desk/state.py
      find: if self.has(name)}
      replace: if slot.value}
  breaks: [reply-holds-only-approved-facts, dropped-values-are-not-repeated]

- id: summary-is-a-turn-behind
  says: The reply is rendered from the state as it was before the user's message.
  edits:
    - file: examples/service_desk/agent.py
      find: render(state, actions
      replace: render(self.state, actions
  breaks: [reply-holds-only-approved-facts, dropped-values-are-not-repeated]
