# These cases are constructed and model-written. The names and numbers in them are made up.
defaults:
  tags: [boundary]

cases:
  - id: empty-message
    input: " "
    action: [OFFER_HELP]
    require_text: Ask me about

  - id: lone-word-before-any-question
    input: Fernhill
    action: [OFFER_HELP]
    require_text: Ask me about
    state: {unit.status: UNKNOWN}

  - id: details-without-a-wish
    input: I am Priya from Oakline, 202-555-0163.
    action: [OFFER_HELP]
    forbid_text: Oakline
    state: {unit.value: Oakline, contact.value: Priya, phone.status: VALID, phase: ANSWERING}

  - id: lower-case-is-not-a-name
    input: We are interested and I am curious, so contact me.
    action: [ASK_UNIT]
    state: {unit.status: UNKNOWN, contact.status: UNKNOWN}

  - id: product-name-inside-an-organisation
    input: We are Harbor Freight Lines. A follow-up would help.
    action: [ASK_CONTACT]
    state: {unit.value: Harbor Freight Lines, product: null}

  - id: wish-put-as-a-question
    input: Could you call me?
    action: [ASK_UNIT]
    state: {channel_permission.PHONE_CALL: GRANTED, followup_intent: true}

  - id: number-too-short
    tools: &accepted
      SUBMIT_REQUEST: {result: {receipt: R-1}}
    turns:
      - input: I’m Priya from Oakline. Call me on 555-016.
        action: [ASK_PHONE]
        require_text: {contains: "Priya. That number does not look right. What is", case_sensitive: true}
        forbid_text: "555016"
        state: {phone: {status: INVALID, value: "555016"}}
      - input: 555-0163
        action: [{name: SUBMIT_REQUEST, args: {phone: "5550163"}}, REPORT_SUBMITTED_AND_SUMMARY]

  - id: number-too-long-zh
    tools: *accepted
    turns:
      - input: 我们是青禾物流，联系人：周明，打电话1380013800012345
        require_text: 联系人：周明。这个号码似乎不对。方便留个手机号吗？
        state: {phone.status: INVALID}
      - input: "138001380001234"
        state: {phone.status: VALID, service_request.status: SUBMITTED}

  - id: small-number-is-not-a-phone
    input: Please follow up, we have 1200 staff.
    action: [ASK_UNIT]
    state: {phone.status: UNKNOWN}

  - id: account-is-not-permission
    tools: *accepted
    turns:
      - input: Please follow up. I am Mr. Ito from Kestrel and my account is ito-2025550.
        action: [ASK_IM_PERMISSION]
        require_text: {contains: "ito-2025550. May we message that account?", case_sensitive: true}
        state: {contact.value: Mr. Ito, channel_permission.IM: UNKNOWN, phone.status: UNKNOWN}
        trace: {submission_gate: [NO_GRANTED_CHANNEL]}
      - input: Sure.
        action: [{name: SUBMIT_REQUEST, args: {channel: IM}}, REPORT_SUBMITTED_AND_SUMMARY]

  - id: account-is-not-permission-zh
    tools: *accepted
    turns:
      - input: 请跟进，我们是松果教育，找孙女士，微信号是sun_88
        action: [ASK_IM_PERMISSION]
        require_text: 联系人：孙女士。账号：sun_88。可以给这个账号发消息吗？
      - input: 好的
        state: {channel_permission.IM: GRANTED, service_request.status: SUBMITTED}

  - id: account-given-later-is-not-permission
    turns:
      - input: Please follow up. We are Kestrel.
      - input: The team account is kestrel_ops.
        action: [ASK_CONTACT]
        state: {alt_channel.value: kestrel_ops, channel_permission.IM: UNKNOWN}

  - id: only-the-granted-address-is-sent
    tools: *accepted
    input: I am Lena from Kestrel, 202-555-0188. Use chat, my account is lena_k.
    action:
      - {name: SUBMIT_REQUEST, args: {channel: IM, alt_channel: lena_k, phone: {$absent: true}}}
      - REPORT_SUBMITTED_AND_SUMMARY

  - id: channel-first-then-the-rest
    tools: *accepted
    turns:
      - input: Message us, the account is kestrel_ops. The desk line is 202-555-0188.
        trace: {allowed_actions: [ASK_UNIT, ASK_CONTACT]}
      - input: Kestrel
      - input: Lena
    action: [ASK_UNIT, ASK_CONTACT, SUBMIT_REQUEST, REPORT_SUBMITTED_AND_SUMMARY]

  - id: yes-is-not-a-name
    turns:
      - input: Please follow up.
      - input: OK
      - input: let me check first
    action: [ASK_UNIT, ASK_UNIT, ASK_UNIT]
    state: {unit.status: UNKNOWN, channel_permission: {$exact: {PHONE_CALL: UNKNOWN, IM: UNKNOWN}}}

  - id: word-is-not-a-phone-number
    turns:
      - input: I am Lena from Kestrel. Please follow up.
      - input: Later
    action: [ASK_PHONE, ASK_PHONE]
    state: {phone.status: UNKNOWN}

  - id: same-value-twice
    turns:
      - input: Please follow up on 202-555-0188.
      - input: That is 202 555 0188.
    state: {phone: {status: VALID, value: "2025550188"}}

  - id: two-numbers-conflict
    turns:
      - input: Please follow up on 202-555-0188 or 202-555-0199.
        action: [ASK_PHONE]
        require_text: {equals: "I have two different answers. What is your phone number?", case_sensitive: true}
        state: {phone: {status: CONFLICT, value: null}}
      - input: 202-555-0199
        action: [ASK_UNIT]
        state: {phone: {status: VALID, value: "2025550199"}}

  - id: two-contacts-conflict-zh
    turns:
      - input: 请跟进，找李先生
        state: {contact.value: 李先生}
      - input: 联系人吴女士
        action: [ASK_CONTACT]
        require_text: {equals: 我收到了两个不同的说法。请问联系人怎么称呼？}
        state: {contact.status: CONFLICT, unit.status: UNKNOWN}

  - id: two-plans-conflict
    turns:
      - input: Please follow up about monthly and annual billing.
        action: [ASK_PRODUCT_OPTION]
        require_text: {contains: "answers. Which plan would you like?", case_sensitive: true}
      - input: monthly
        action: [ASK_UNIT]
        state: {product_option: {status: VALID, value: monthly}}

  - id: two-plans-conflict-zh
    input: 月付和年付都想了解，请跟进
    require_text: 说法。请问您选哪种付费方式？
    state: {product_option.status: CONFLICT}

  - id: plan-conflict-does-not-hold-up-the-request
    tools: *accepted
    input: I am Lena from Kestrel. Monthly or annual, call me on 202-555-0188.
    action:
      - {name: SUBMIT_REQUEST, args: {product_option: {$absent: true}}}
      - REPORT_SUBMITTED_AND_SUMMARY

  - id: asks-to-submit-twice
    tools: *accepted
    turns:
      - input: We're Kestrel and I am Lena. Call me on 202-555-0188.
      - input: Try again, to be safe.
        action: [REPORT_ALREADY_SUBMITTED]
        require_text:
          equals: Your request has been submitted already, and I cannot change it here.
          case_sensitive: true
        trace: {submission_gate: [ALREADY_SUBMITTED]}
      - input: How much is Beacon?
        action: [ANSWER_QUESTION]
    state: {execution.attempts: 1, phase: SUMMARIZED}

  - id: reason-code-typed-as-a-name
    input: Please follow up. We are MISSING_UNIT.
    require_text: {equals: "Who should we ask for?"}
    trace: {veto: INTERNAL_CODE, draft: {$contains: MISSING_UNIT}}
