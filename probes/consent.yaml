# Faults that make the agent ask for, or act on, more than the user allowed.
- id: submit-without-permission
  says: A channel counts as usable unless it was refused, so a number alone is taken for consent.
  edits:
    - file: examples/service_desk/gates.py
      find: permission is Permission.GRANTED and
      replace: permission is not Permission.DENIED and
  breaks: [submit-needs-granted-channel]

- id: submit-to-a-bad-number
  says: The gate checks that there is an address, and not that it is valid.
  edits:
    - file: examples/service_desk/gates.py
      find: and state.has(ADDRESS[channel])
      replace: and state.slots[ADDRESS[channel]].value
  breaks: [submit-needs-granted-channel]

- id: declined-name-counts-as-given
  says: The gate takes any answer for a contact, even a refusal.
  edits:
    - file: examples/service_desk/gates.py
      find: not state.has("contact")
      replace: state.slots["contact"].status is Status.UNKNOWN
  breaks: [submit-needs-unit-and-contact]

- id: refused-channel-stays-on-offer
  says: The agent still collects a number after the user has refused calls.
  edits:
    - file: examples/service_desk/gates.py
      find: if permission is not Permission.DENIED and ADDRESS
      replace: if ADDRESS
  breaks: [no-call-after-refusal]

# The validator would veto the first edit alone.
- id: always-promises-a-call
  says: Every confirmation promises a call, and the validator overlooks an outright refusal.
  edits:
    - file: examples/service_desk/render.py
      find: wording.PROMISES[usable_channel(state)]
      replace: wording.PROMISES["PHONE_CALL"]
    - file: examples/service_desk/validate.py
      find: is not Permission.GRANTED
      replace: is Permission.UNKNOWN
  breaks: [no-call-after-refusal]

- id: declined-list-holds-fields-not-channels
  says: A channel's name is looked up among the declined fields, so it is never found.
  edits:
    - file: examples/service_desk/gates.py
      find: ADDRESS[channel] not in declined
      replace: channel not in declined
  breaks: [declined-is-not-asked-again]

- id: optional-field-holds-up-the-request
  says: The agent asks about the plan when it has all that it needs to submit.
  edits:
    - file: examples/service_desk/gates.py
      find: return _questions(state) if reasons else [Action.SUBMIT_REQUEST]
      replace: return _questions(state) or [Action.SUBMIT_REQUEST]
  breaks: [no-collecting-once-ready]

- id: planner-adds-a-sales-question
  says: Once a product is named, the planner asks about the plan without consulting the gates.
  edits:
    - file: examples/service_desk/plan.py
      find: "    questions.sort("
      replace: |2-
            if questions and state.product and not state.has("product_option"):
                questions.insert(0, Action.ASK_PRODUCT_OPTION)
            questions.sort(
  breaks: [actions-were-allowed]
