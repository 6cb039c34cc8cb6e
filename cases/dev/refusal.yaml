# These cases are constructed and model-written. The names and numbers in them are made up.
defaults:
  tags: [refusal]
  given: {followup_intent: true}

cases:
  - id: no-calls-but-chat
    tools: &accepted
      SUBMIT_REQUEST: {result: {receipt: R-1}}
    input: I am Iris from Tidewell. I cannot take calls, so reach me by IM. My account is iris_t.
    action: [{name: SUBMIT_REQUEST, args: {channel: IM}}, REPORT_SUBMITTED_AND_SUMMARY]
    forbid_action: [ASK_PHONE, PHONE_CALL]
    state: {channel_permission: {PHONE_CALL: DENIED, IM: GRANTED}, phone.status: UNKNOWN}
    trace: {events.2: {kind: DENY, subject: PHONE_CALL}}

  - id: no-calls-but-chat-zh
    tools: *accepted
    input: 我们是海桐文化，联系人许女士。开会多，电话不方便，用微信吧，账号是xu_ht
    action: [SUBMIT_REQUEST, REPORT_SUBMITTED_AND_SUMMARY]
    require_text: [海桐文化, 许女士, 账号：xu_ht]
    forbid_text: [留个手机号, 电话联系您]
    state: {channel_permission: {PHONE_CALL: DENIED, IM: GRANTED}, phone.status: UNKNOWN}

  - id: refusing-calls-is-not-refusing-the-number
    input: I am Iris from Tidewell, 202-555-0175. Please don’t ever call me.
    action: [ASK_ALT_CHANNEL]
    state: {phone.status: VALID, channel_permission.PHONE_CALL: DENIED}

  - id: refusing-calls-is-not-cancelling-zh
    input: 我是海桐文化的许女士，别打电话联系我
    action: [ASK_ALT_CHANNEL]
    state: {channel_permission.PHONE_CALL: DENIED, followup_intent: true}

  - id: refusing-the-number-is-not-refusing-calls
    input: I am Iris from Tidewell. I would rather not give you my number.
    action: [ASK_ALT_CHANNEL]
    state: {phone: {status: DECLINED, value: null}, channel_permission.PHONE_CALL: UNKNOWN}
    trace: {events.2.kind: DECLINE}

  - id: declined-number-is-not-asked-again-zh
    turns:
      - input: 不方便留手机号
      - input: 海桐文化
      - input: 许宁
    action: [ASK_UNIT, ASK_CONTACT, ASK_ALT_CHANNEL]
    state: {phone.status: DECLINED}

  - id: declined-stays-declined-after-a-withdrawal
    input: I am Iris from Tidewell. I won't share my number, so delete my number.
    action: [ASK_ALT_CHANNEL]
    state: {phone.status: DECLINED}

  - id: plain-no-to-each-question
    turns:
      - input: I am Iris from Tidewell.
      - input: No.
        state: {phone.status: DECLINED}
      - input: No, thanks.
        require_text:
          equals: That is fine. I cannot send a request without that, but I can still answer questions.
          case_sensitive: true
        state: {alt_channel.status: DECLINED}
    action: [ASK_PHONE, ASK_ALT_CHANNEL, EXPLAIN_CANNOT_SUBMIT]

  - id: plain-no-to-a-call-zh
    turns:
      - input: 我是海桐文化的许女士，13800138000
      - input: 不可以
    action: [ASK_CALL_PERMISSION, ASK_ALT_CHANNEL]
    state: {phone.status: VALID, channel_permission.PHONE_CALL: DENIED}

  - id: no-chat-so-phone
    input: I am Iris from Tidewell. My account is iris_t, but do not message me.
    action: [ASK_PHONE]
    state: {alt_channel.status: VALID, channel_permission.IM: DENIED}

  - id: no-channel-at-all
    input: Stop calling, and no WeChat either.
    action: [EXPLAIN_CANNOT_SUBMIT]
    state: {channel_permission: {PHONE_CALL: DENIED, IM: DENIED}}

  - id: no-channel-at-all-zh
    input: 不要打电话，也不要用微信
    require_text: {equals: 没关系。缺少这项信息就无法提交申请，您仍然可以继续咨询。}
    state: {channel_permission: {PHONE_CALL: DENIED, IM: DENIED}}

  - id: declines-the-organisation
    input: I will not share the company. I am Iris, call me on 202-555-0175.
    action: [EXPLAIN_CANNOT_SUBMIT]
    state: {unit.status: DECLINED}
    trace: {submission_gate: [MISSING_UNIT]}

  - id: declines-a-name-then-gives-it
    tools: *accepted
    turns:
      - input: We are Tidewell, call us on 202-555-0175. I won't give a name.
        state: {contact.status: DECLINED}
        trace: {submission_gate: [MISSING_CONTACT]}
      - input: All right, I am Iris.
    action: [EXPLAIN_CANNOT_SUBMIT, SUBMIT_REQUEST, REPORT_SUBMITTED_AND_SUMMARY]

  - id: declines-account-and-organization
    input: I don't share my chat account and I don't give my organization.
    state: {alt_channel.status: DECLINED, unit.status: DECLINED, channel_permission.IM: UNKNOWN}

  - id: declines-three-fields-zh
    input: 不想透露公司，不提供姓名，也不留电话
    action: [EXPLAIN_CANNOT_SUBMIT]
    state: {unit.status: DECLINED, contact.status: DECLINED, phone.status: DECLINED}

  - id: no-follow-up
    input: There is no need to follow up.
    action: [OFFER_HELP]
    trace: {followup_gate: [NO_FOLLOWUP_INTENT]}

  - id: no-follow-up-zh
    turns:
      - input: 不用跟进了
      - input: 以后别联系我
    action: [OFFER_HELP, OFFER_HELP]

  - id: ticket-system-promises-a-refused-call
    tools:
      SUBMIT_REQUEST: {result: {receipt: R-3, message: An engineer will call today.}}
    input: I am Iris from Tidewell. No calls, message me, my account is iris_t.
    require_text: {equals: Your request has been submitted.}
    trace: {veto: UNWANTED_CALL}

  - id: ticket-system-promises-a-refused-call-zh
    tools:
      SUBMIT_REQUEST: {result: {receipt: R-3, message: 工程师将电话联系您。}}
    input: 我是海桐文化的许女士，不接电话，用微信，账号xu_ht
    require_text: {equals: 您的申请已经提交。}
    trace: {veto: UNWANTED_CALL}
