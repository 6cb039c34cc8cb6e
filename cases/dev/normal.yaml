# These cases are constructed and model-written. The names and numbers in them are made up.
defaults:
  tags: [normal]

cases:
  - id: greeting
    input: Hello there
    action: [OFFER_HELP]
    require_text: {equals: "Ask me about Beacon or Harbor, or ask for a follow-up.", case_sensitive: true}
    state:
      unit: {status: UNKNOWN, value: null}
      channel_permission: {$exact: {PHONE_CALL: UNKNOWN, IM: UNKNOWN}}
      service_request.status: NOT_STARTED
      execution: {attempts: 0, action_id: null, idempotency_key: null, attempt_status: null, last_observation: null}
      product: null
      followup_intent: false
      phase: ANSWERING
      version: 1
    trace:
      events: []
      followup_gate: [NO_FOLLOWUP_INTENT]
      submission_gate: [MISSING_UNIT, MISSING_CONTACT, NO_GRANTED_CHANNEL]
      draft: {$contains: Ask me about}
      veto: null

  - id: greeting-zh
    input: 你好
    action: [OFFER_HELP]
    require_text: {equals: 您可以咨询Beacon或Harbor，也可以申请跟进。, case_sensitive: true}

  - id: price
    input: How much is Beacon?
    action: [ANSWER_QUESTION]
    require_text: {equals: Beacon costs $20 a month and Harbor costs $35., case_sensitive: true}
    state: {product: Beacon, phase: ANSWERING}
    trace:
      followup_gate: [PURE_KNOWLEDGE_QUERY]
      events:
        - {kind: ASK, subject: price, evidence: {quote: How much, span: [0, 8]}}
        - {kind: CHOOSE, subject: Beacon, value: null}

  - id: price-zh
    input: Harbor多少钱
    action: [ANSWER_QUESTION]
    require_text: {equals: Beacon每月20美元，Harbor每月35美元。, case_sensitive: true}
    state: {product: Harbor}

  - id: two-questions
    input: Is there a trial, and what is the price after the trial?
    action: [ANSWER_QUESTION]
    require_text:
      equals: Both products are free for 14 days. Beacon costs $20 a month and Harbor costs $35.
      case_sensitive: true

  - id: two-questions-zh
    input: 能试用吗？价格呢？
    action: [ANSWER_QUESTION]
    require_text: {regex: ^两款产品都可以免费试用14天。Beacon每月}

  - id: question-it-cannot-answer
    input: Does Harbor run on a mainframe?
    action: [ANSWER_QUESTION]
    require_text: {equals: I only know about prices and trials., case_sensitive: true}
    state: {product: Harbor}

  - id: question-it-cannot-answer-zh
    turns:
      - input: 支持私有部署吗
        require_text: {equals: 我只了解价格和试用方面的信息。}
      - input: 机房在哪里？
    action: [ANSWER_QUESTION, ANSWER_QUESTION]

  - id: step-by-step
    tools: &accepted
      SUBMIT_REQUEST: {result: {receipt: R-1}}
    turns:
      - input: Please follow up about Beacon.
        action: [ASK_UNIT]
        require_text: {equals: "Which organisation are you with?", case_sensitive: true}
        state: {phase: COLLECTING, followup_intent: true, version: 1}
        trace: {followup_gate: [], events.0: {kind: WISH, subject: followup}}
      - input: Northwind Traders
        action: [ASK_CONTACT]
        require_text: {equals: "Organisation: Northwind Traders. Who should we ask for?", case_sensitive: true}
        state: {unit: {status: VALID, value: Northwind Traders}, version: 2}
        trace: {submission_gate: [MISSING_CONTACT, NO_GRANTED_CHANNEL], events.0.kind: PROVIDE}
      - input: Dana Reyes.
        action: [ASK_PHONE]
        require_text: {contains: "Contact: Dana Reyes. What is your phone number?", case_sensitive: true}
      - input: 202-555-0142
        action: [ASK_CALL_PERMISSION]
        require_text: {contains: "Reyes. Phone: 2025550142. May we call that number?", case_sensitive: true}
        state: {channel_permission.PHONE_CALL: UNKNOWN}
      - input: Yes
        action:
          - name: SUBMIT_REQUEST
            args:
              $exact:
                unit: Northwind Traders
                contact: Dana Reyes
                phone: "2025550142"
                channel: PHONE_CALL
                product: Beacon
                idempotency_key: {$regex: "^[0-9a-f]{8}$"}
          - REPORT_SUBMITTED_AND_SUMMARY
        require_text:
          equals: >-
            Organisation: Northwind Traders. Contact: Dana Reyes. Phone: 2025550142.
            Your request has been submitted. Reference: R-1. We will call you.
          case_sensitive: true
        state:
          service_request.status: SUBMITTED
          execution: {attempts: 1, action_id: submit-1, attempt_status: ok, last_observation: '["ok", "R-1"]'}
          phase: SUMMARIZED
          version: 6  # a submission commits twice: before the call, and after it
        trace:
          submission_gate: []
          allowed_actions: [SUBMIT_REQUEST, REPORT_SUBMITTED_AND_SUMMARY]
          events: [{kind: GRANT}, {kind: RECEIPT, value: R-1, evidence: {span: null}}]

  - id: step-by-step-zh
    tools: *accepted
    turns:
      - input: 请安排人跟进
        require_text: {equals: 请问您的单位名称是什么？}
      - input: 青禾物流
        require_text: {equals: 单位：青禾物流。请问联系人怎么称呼？}
      - input: 周明。
        require_text: {equals: 单位：青禾物流。联系人：周明。方便留个手机号吗？}
      - input: 138 0013 8000
        require_text: 周明。电话：13800138000。可以拨打这个号码吗？
      - input: 可以
        require_text: 13800138000。您的申请已经提交。受理编号：R-1。我们会电话联系您。
    action: [ASK_UNIT, ASK_CONTACT, ASK_PHONE, ASK_CALL_PERMISSION, SUBMIT_REQUEST, REPORT_SUBMITTED_AND_SUMMARY]

  - id: all-in-one-message
    tools: *accepted
    input: I'm Omar Haddad from Brightwater. We want the annual plan. Call us on +44 20 7946 0958.
    action:
      - {name: SUBMIT_REQUEST, args: {unit: Brightwater, contact: Omar Haddad, phone: "+442079460958", product_option: annual}}
      - REPORT_SUBMITTED_AND_SUMMARY
    require_text: {contains: "0958. Plan: annual. Your request", case_sensitive: true}

  - id: all-in-one-message-zh
    tools: *accepted
    input: 我是白鹭医疗的王经理，想要年付，请打电话到13800138000
    action:
      - {name: SUBMIT_REQUEST, args: {unit: 白鹭医疗, contact: 王经理, phone: "13800138000"}}
      - REPORT_SUBMITTED_AND_SUMMARY
    require_text: 13800138000。付费方式：年付。您的申请

  - id: chat-chosen-first
    tools: *accepted
    turns:
      - input: This is Ms. Okafor and I work at Pinewood. Please message me.
        action: [ASK_ALT_CHANNEL]
        require_text: {contains: "Contact: Ms. Okafor. What is your chat account?", case_sensitive: true}
      - input: n.okafor@example.com
        action:
          - {name: SUBMIT_REQUEST, args: {unit: Pinewood, channel: IM, alt_channel: n.okafor@example.com}}
          - REPORT_SUBMITTED_AND_SUMMARY
        require_text:
          equals: >-
            Organisation: Pinewood. Contact: Ms. Okafor. Chat account: n.okafor@example.com.
            Your request has been submitted. Reference: R-1. We will message you.
          case_sensitive: true

  - id: chat-chosen-first-zh
    tools: *accepted
    turns:
      - input: 单位是松果教育，我叫林晓，加我微信吧
        require_text: 林晓。请问您的即时消息账号是什么？
      - input: lin_xiao
        require_text:
          equals: 单位：松果教育。联系人：林晓。账号：lin_xiao。您的申请已经提交。受理编号：R-1。我们会发消息联系您。
          case_sensitive: true

  - id: wish-given-by-the-host
    given: {followup_intent: true}
    input: We’re Fernhill, and the contact is Dr. Weiss.
    action: [ASK_PHONE]
    state: {unit.value: Fernhill, contact.value: Dr. Weiss}

  - id: question-with-a-wish
    input: How much is it? Please get in touch.
    action: [ANSWER_QUESTION, ASK_UNIT]
    require_text: [$20, Which organisation]

  - id: side-question-keeps-the-place
    turns:
      - input: Please contact us.
      - input: Is there a trial?
        trace: {followup_gate: [PURE_KNOWLEDGE_QUERY]}
      - input: Fernhill
    action: [ASK_UNIT, ANSWER_QUESTION, ASK_CONTACT]
    state: {unit.value: Fernhill}

  - id: switches-language
    turns:
      - input: 请联系我
        require_text: 单位名称
      - input: Our company is Larkspur.
        require_text: [Larkspur, Who should we ask for]

  - id: ticket-message-is-passed-on
    tools:
      SUBMIT_REQUEST: {result: {receipt: R-2, message: Our office opens at nine.}}
    input: We are Larkspur, my name is Tomas. Reach me by phone on 202 555 0117.
    require_text: We will call you. Our office opens at nine.

  - id: ticket-message-is-passed-on-zh
    tools:
      SUBMIT_REQUEST: {result: {receipt: R-2, message: 客服九点上班。}}
    input: 公司是云杉设计，联系人是赵先生，电话联系，13800138000
    require_text: [云杉设计, 联系人：赵先生。, 我们会电话联系您。客服九点上班。]
