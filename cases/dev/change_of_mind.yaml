# These cases are constructed and model-written. The names and numbers in them are made up.
defaults:
  tags: [change-of-mind]

cases:
  - id: restates-the-last-value
    turns:
      - input: Please follow up. We are Redwood.
      - input: Oops, I meant Redfern Labs.
        require_text: Redfern Labs
        forbid_text: Redwood
        state: {unit: {status: VALID, value: Redfern Labs}, contact.status: UNKNOWN}
        trace: {events: [{kind: CORRECT, subject: unit}]}
    forbid_action: SUBMIT_REQUEST

  - id: restates-the-last-value-zh
    turns:
      - input: 请跟进，我们是青禾物流，我叫周明
      - input: 应该是周敏
    state: {unit.value: 青禾物流, contact: {status: VALID, value: 周敏}}

  - id: nothing-to-restate
    input: I meant Redfern.
    action: [OFFER_HELP]
    trace: {events: []}

  - id: restatement-names-another-field
    turns:
      - input: Please follow up. We are Redwood.
      - input: I meant to add that my name is Noor.
    state: {unit.value: Redwood, contact.value: Noor}

  - id: corrects-three-fields
    turns:
      - input: Please follow up. I am Noor from Redwood, 202-555-0121.
      - input: Sorry, we are Redfern.
        state: {unit: {status: VALID, value: Redfern}}
      - input: Actually the contact is Felix.
        state: {contact: {status: VALID, value: Felix}}
      - input: Take 202-555-0122 instead, and no calls.
        state: {phone: {status: VALID, value: "2025550122"}, channel_permission.PHONE_CALL: DENIED}

  - id: corrects-two-fields-zh
    turns:
      - input: 请跟进，我们是青禾物流，联系人周明
      - input: 说错了，我们是青禾货运
        state: {unit: {status: VALID, value: 青禾货运}}
      - input: 联系人改成郑华
        state: {contact: {status: VALID, value: 郑华}}

  - id: corrects-to-a-bad-number
    turns:
      - input: Please follow up on 202-555-0121.
      - input: Sorry, it is 55501.
        forbid_text: "2025550121"
        state: {phone.status: INVALID}

  - id: new-product-makes-the-plan-stale
    tools: &accepted
      SUBMIT_REQUEST: {result: {receipt: R-1}}
    turns:
      - input: Please follow up about Beacon, annual. I am Noor from Redwood.
        require_text: annual
      - input: Make that Harbor.
        forbid_text: annual
        state: {product: Harbor, product_option: {status: STALE, value: annual}}
      - input: Call me on 202-555-0121.
        action:
          - {name: SUBMIT_REQUEST, args: {product: Harbor, product_option: {$absent: true}}}
          - REPORT_SUBMITTED_AND_SUMMARY

  - id: same-product-keeps-the-plan
    turns:
      - input: Please follow up about annual billing.
      - input: It is for Beacon.
        state: {product_option.status: VALID}
      - input: Yes, Beacon.
        state: {product_option.status: VALID}

  - id: new-product-with-its-own-plan-zh
    turns:
      - input: 想要Beacon年付，请跟进
      - input: 还是月付的Harbor吧
    state: {product: Harbor, product_option: {status: VALID, value: 月付}}

  - id: new-product-with-no-plan
    turns:
      - input: Please follow up about Beacon.
      - input: Make that Harbor.
    state: {product: Harbor, product_option.status: UNKNOWN}

  - id: withdrawn-number-takes-its-permission
    turns:
      - input: Call me on 202-555-0121 or message me.
      - input: Please delete my phone number.
        forbid_text: "2025550121"
        state:
          phone: {status: CLEARED, value: null}
          channel_permission: {PHONE_CALL: UNKNOWN, IM: GRANTED}
        trace: {events: [{kind: WITHDRAW, subject: phone}]}

  - id: withdrawn-account-takes-its-permission-zh
    turns:
      - input: 用即时消息联系，账号：zhou_m
        state: {alt_channel.value: zhou_m, channel_permission.IM: GRANTED}
      - input: 把账号删掉
        forbid_text: zhou_m
        state: {alt_channel.status: CLEARED, channel_permission.IM: UNKNOWN}

  - id: withdrawal-leaves-a-refusal-standing
    turns:
      - input: Please follow up. I am Noor from Redwood, 202-555-0121, but never call.
      - input: Remove my number.
        action: [ASK_ALT_CHANNEL]
        state: {phone.status: CLEARED, channel_permission.PHONE_CALL: DENIED}

  - id: withdraws-name-and-organisation
    turns:
      - input: Please follow up. I am Noor from Redwood.
      - input: Forget my name and remove the organisation.
        action: [ASK_UNIT]
        state: {unit.status: CLEARED, contact.status: CLEARED}

  - id: withdraws-everything-zh
    turns:
      - input: 请跟进，我们是青禾物流，联系人周明，13800138000，微信号：zhou_m
        state: {alt_channel.value: zhou_m}
      - input: 删除我的号码，删除联系人，删除单位，删除微信
        require_text: {equals: 请问您的单位名称是什么？}
        state: {unit.status: CLEARED, contact.status: CLEARED, phone.status: CLEARED, alt_channel.status: CLEARED}

  - id: cancels-then-returns
    turns:
      - input: Please follow up. We are Redwood.
      - input: Never mind.
        state: {followup_intent: false, phase: ANSWERING}
        trace: {events: [{kind: CANCEL, subject: followup}]}
      - input: On reflection, do contact me.
    action: [ASK_CONTACT, OFFER_HELP, ASK_CONTACT]

  - id: cancels-zh
    given: {followup_intent: true}
    input: 算了
    action: [OFFER_HELP]

  - id: allows-calls-after-all
    tools: *accepted
    turns:
      - input: Please follow up. I am Noor from Redwood. Don't call me.
        action: [ASK_ALT_CHANNEL]
      - input: Fine, call me on 202-555-0121.
        action: [{name: SUBMIT_REQUEST, args: {channel: PHONE_CALL}}, REPORT_SUBMITTED_AND_SUMMARY]

  - id: last-word-in-a-message-wins
    input: Call me. No wait, do not call me.
    state: {channel_permission.PHONE_CALL: DENIED}

  - id: too-late-to-change-zh
    tools: *accepted
    turns:
      - input: 我们是青禾物流，联系人周明，打电话13800138000
      - input: 联系人改成郑华
        action: [REPORT_ALREADY_SUBMITTED]
        require_text: {equals: 您的申请已经提交，这里无法再修改。}
