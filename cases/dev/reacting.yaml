# These cases are constructed and model-written. The names and numbers in them are made up.
defaults:
  tags: [reacting]
  tools:
    SUBMIT_REQUEST: {result: {receipt: R-1}}

cases:
  - id: answers-whatever-is-asked
    user:
      opening: Could you call me?
      answers: &details
        - {when: phone number, say: 202-555-0148}
        - {when: Who should we ask for, say: My name is Noor.}
        - {when: organisation, say: We are Tidewater.}
        - {when: May we call, say: "Yes."}
      until: state.service_request.status == "SUBMITTED"
      max_turns: 6
    require_action: {name: SUBMIT_REQUEST, args: {phone: "2025550148"}}

  - id: is-not-asked-for-what-it-said
    user:
      opening: I am Noor from Tidewater. Call me.
      answers: *details
      until: state.service_request.status == "SUBMITTED"
    forbid_action: [ASK_UNIT, ASK_CONTACT]
