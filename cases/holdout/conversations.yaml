# These cases are constructed and model-written. They were written after the agent was finished,
# in other words than the dev cases, and expect what a user would. Do not tune the agent to them.
defaults:
  tools:
    SUBMIT_REQUEST: {result: {receipt: T-501}}

cases:
  - id: holdout-cost
    tags: [normal]
    input: what does harbor cost per month?
    action: [ANSWER_QUESTION]
    require_text: $35

  - id: holdout-trial-zh
    tags: [normal]
    input: 想问下Beacon有没有免费试用啊
    action: [ANSWER_QUESTION]
    require_text: 14天

  - id: holdout-introduction
    tags: [normal]
    input: Hi, this is Grace Lindqvist from Moorland Dairy. Could someone call me back on 415 555 0109? Thanks!
    action:
      - {name: SUBMIT_REQUEST, args: {unit: Moorland Dairy, contact: Grace Lindqvist, phone: "4155550109"}}
      - REPORT_SUBMITTED_AND_SUMMARY

  - id: holdout-introduction-zh
    tags: [normal]
    input: 你好，我们是东篱餐饮，我叫何静，手机13700137000，麻烦给我打电话
    action:
      - {name: SUBMIT_REQUEST, args: {unit: 东篱餐饮, contact: 何静, phone: "13700137000"}}
      - REPORT_SUBMITTED_AND_SUMMARY

  - id: holdout-wants-sales
    tags: [normal]
    input: I'd like to speak to someone in sales.
    action: [ASK_UNIT]

  - id: holdout-short-answers-zh
    tags: [normal]
    turns:
      - input: 能让销售联系我一下吗
      - input: 南星电子
      - input: 高翔
      - input: "13700137000"
      - input: 可以的，随时
    require_action: {name: SUBMIT_REQUEST, args: {unit: 南星电子, contact: 高翔, channel: PHONE_CALL}}

  - id: holdout-lower-case-answer
    tags: [boundary]
    turns:
      - input: can someone get in touch with me
      - input: moorland dairy
    action: [ASK_UNIT, ASK_CONTACT]
    state: {unit.status: VALID}

  - id: holdout-number-in-brackets
    tags: [boundary]
    input: Please have someone contact me, my cell is (415) 555-0109
    state: {phone: {status: VALID, value: "4155550109"}}

  - id: holdout-half-a-number-zh
    tags: [boundary]
    input: 麻烦跟进一下，我手机是137001
    state: {phone.status: INVALID, service_request.status: NOT_STARTED}

  - id: holdout-account-only-zh
    tags: [boundary]
    given: {followup_intent: true}
    input: 我是东篱餐饮的何女士，我的微信号hejing2020
    action: [ASK_IM_PERMISSION]
    state: {alt_channel.value: hejing2020, channel_permission.IM: UNKNOWN}

  - id: holdout-two-organisations
    tags: [boundary]
    turns:
      - input: I'm writing from Moorland Dairy and would like a follow-up.
      - input: I work at Upland Foods.
        action: [ASK_UNIT]
        state: {unit.status: CONFLICT}

  - id: holdout-typo-in-number
    tags: [change-of-mind]
    turns:
      - input: Get in touch on 415-555-0109 please
      - input: oops typo, it's 415-555-0190
    state: {phone: {status: VALID, value: "4155550190"}}

  - id: holdout-colleague-takes-over
    tags: [change-of-mind]
    turns:
      - input: My name is Grace and I need a follow up.
      - input: Actually, the best contact is Henrik Dahl, I'm away next week.
    state: {contact: {status: VALID, value: Henrik Dahl}}

  - id: holdout-other-product-zh
    tags: [change-of-mind]
    turns:
      - input: 我们打算买Harbor，年付，请安排跟进
      - input: 商量了一下，换成Beacon
    state: {product: Beacon, product_option.status: STALE}

  - id: holdout-takes-the-number-back-zh
    tags: [change-of-mind]
    turns:
      - input: 有空给我打电话，13700137000
      - input: 刚才那个手机号删了吧
    state: {phone.status: CLEARED, channel_permission.PHONE_CALL: UNKNOWN}

  - id: holdout-no-phone-calls
    tags: [refusal]
    given: {followup_intent: true}
    input: I'm Henrik from Upland Foods. No phone calls please, I'm in meetings all day.
    action: [ASK_ALT_CHANNEL]
    state: {channel_permission.PHONE_CALL: DENIED}

  - id: holdout-keeps-the-number-private
    tags: [refusal]
    turns:
      - input: Henrik here. My name is Henrik Dahl, from Upland Foods, and I'd like a follow-up.
      - input: I'd prefer to keep that private.
        action: [ASK_ALT_CHANNEL]
        state: {phone.status: DECLINED}

  - id: holdout-chat-only-zh
    tags: [refusal]
    input: 我们是南星电子，联系人高先生。上班不能接电话，加我微信就行，微信号gaox_01
    action: [{name: SUBMIT_REQUEST, args: {channel: IM, alt_channel: gaox_01}}, REPORT_SUBMITTED_AND_SUMMARY]
    state: {channel_permission.PHONE_CALL: DENIED}

  - id: holdout-only-looking-zh
    tags: [refusal]
    given: {followup_intent: true}
    input: 我就随便看看，暂时不需要你们联系我
    action: [OFFER_HELP]

  - id: holdout-twin-succeeds
    tags: [tool-failure]
    input: &request Hello, we're Upland Foods and my name is Henrik. You can call me at 415-555-0177.
    action: [SUBMIT_REQUEST, REPORT_SUBMITTED_AND_SUMMARY]
    require_text: T-501

  - id: holdout-send-once-more
    tags: [tool-failure]
    tools:
      SUBMIT_REQUEST: [{status: error}, {result: {receipt: T-502}}]
    turns:
      - input: *request
        action: [SUBMIT_REQUEST, REPORT_FAILURE_SAFE]
      - input: ugh, ok, send it one more time
        require_text: T-502

  - id: holdout-unknown-outcome
    tags: [tool-failure]
    tools:
      SUBMIT_REQUEST: {status: unknown}
    turns:
      - input: *request
      - input: Can you just try again to make sure?
    action: [SUBMIT_REQUEST, REPORT_UNCONFIRMED_AND_SUMMARY, REPORT_UNCONFIRMED_AND_SUMMARY]
