# Faults in the chain from the user's words, through events, to the committed state.
- id: span-covers-only-the-value
  says: The quote is the whole match, while its span is that of the value inside it.
  edits:
    - file: examples/service_desk/extract.py
      find: Evidence(match.group(), match.span())
      replace: Evidence(match.group(), match.span("value" if value else 0))
  breaks: [quotes-match-their-spans]

- id: only-values-are-quoted
  says: Evidence quotes the extracted value, so a wish or a refusal has nothing behind it.
  edits:
    - file: examples/service_desk/extract.py
      find: Evidence(match.group(), match.span())
      replace: Evidence(match["value"], match.span("value")) if value else Evidence("", (0, 0))
  breaks: [events-cite-evidence]

- id: address-implies-permission
  says: The reducer grants a channel when its address is given, though no event says so.
  edits:
    - file: examples/service_desk/reduce.py
      find: "                state.last_given = event.subject\n"
      replace: |2
                        state.last_given = event.subject
                        if event.subject == "alt_channel":
                            state.permissions["IM"] = Permission.GRANTED
  breaks: [no-change-without-an-event]

- id: refusing-calls-declines-the-number
  says: The reducer reads a refused channel as a refusal to give its address.
  edits:
    - file: examples/service_desk/reduce.py
      find: "= Permission.DENIED\n"
      replace: |
        = Permission.DENIED
                        state.slots[ADDRESS[event.subject]] = Slot(Status.DECLINED)
  breaks: [no-change-without-an-event]

- id: quiet-turn-is-not-committed
  says: To save a write, a turn that changes nothing skips the commit.
  edits:
    - file: examples/service_desk/agent.py
      find: "        self._commit(state)\n"
      replace: |2
                if state != self.state:
                    self._commit(state)
  breaks: [version-rises]
