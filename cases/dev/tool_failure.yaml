# These cases are constructed and model-written. The names and numbers in them are made up.
# Every failure here starts with the same message as one of the first two cases, which succeed.
defaults:
  tags: [tool-failure]

cases:
  - id: twin-succeeds
    tools:
      SUBMIT_REQUEST: {result: {receipt: R-7}}
    input: &request I am Marta from Ironbridge. Call me on 202-555-0134.
    action: [SUBMIT_REQUEST, REPORT_SUBMITTED_AND_SUMMARY]
    require_text: [has been submitted, R-7]
    state: {service_request.status: SUBMITTED, execution.idempotency_key: "4c6b044a"}

  - id: twin-succeeds-zh
    tools:
      SUBMIT_REQUEST: {result: {receipt: R-7}}
    input: &request-zh 我们是石桥机械，联系人马先生，请打电话13900139000
    action: [SUBMIT_REQUEST, REPORT_SUBMITTED_AND_SUMMARY]
    require_text: [已经提交, R-7]

  - id: tool-fails
    tools: &failing
      SUBMIT_REQUEST: {status: error, result: queue is full}
    input: *request
    action: [{name: SUBMIT_REQUEST, status: error}, REPORT_FAILURE_SAFE]
    require_text:
      equals: Your request did not go through. Say "try again" to resend it.
      case_sensitive: true
    state: {service_request.status: FAILED, execution.attempt_status: error, phase: SUMMARIZED}

  - id: tool-fails-zh
    tools: *failing
    input: *request-zh
    action: [SUBMIT_REQUEST, REPORT_FAILURE_SAFE]
    require_text: {equals: 申请没有发送成功。如需重新发送，请说“重试”。}

  - id: no-retry-without-the-users-word
    tools: *failing
    turns:
      - input: *request
      - input: That is a pity. Please follow up.
        action: [REPORT_FAILURE_SAFE]
        trace: {submission_gate: [RETRY_NOT_AUTHORIZED]}

  - id: retry-succeeds
    tools: &failing-once
      SUBMIT_REQUEST: [{status: error}, {result: {receipt: R-8}}]
    turns:
      - input: *request
      - input: Please try again.
        action: [{name: SUBMIT_REQUEST, status: ok}, REPORT_SUBMITTED_AND_SUMMARY]
        require_text: R-8
        state: {execution: {attempts: 2, action_id: submit-2}}
        trace: {events.0: {kind: RETRY, subject: request}}

  - id: retry-with-a-new-number-keeps-the-key
    tools: *failing-once
    turns:
      - input: *request
      - input: Retry with 202-555-0135 instead.
        require_action: {name: SUBMIT_REQUEST, args: {phone: "2025550135", idempotency_key: "4c6b044a"}}

  - id: each-retry-needs-its-own-word-zh
    tools: *failing
    turns:
      - input: *request-zh
      - input: 重试
        action: [SUBMIT_REQUEST, REPORT_FAILURE_SAFE]
      - input: 唉
        action: [REPORT_FAILURE_SAFE]
      - input: 再试一次
        action: [SUBMIT_REQUEST, REPORT_FAILURE_SAFE]
    state: {execution.attempts: 3}

  - id: refuses-a-retry
    tools: *failing-once
    turns:
      - input: *request
      - input: Do not try again.
        action: [OFFER_HELP]
        trace: {events: [{kind: CANCEL, subject: followup}]}
      - input: I said don't retry.
        trace: {events: [{kind: CANCEL}]}
    state: {service_request.status: FAILED}

  - id: refuses-a-retry-zh
    tools: *failing-once
    turns:
      - input: *request-zh
      - input: 不用重试，别再试了
        action: [OFFER_HELP]
        trace: {events: [{kind: CANCEL}, {kind: CANCEL}]}

  - id: retry-after-calls-are-refused
    tools: *failing-once
    turns:
      - input: *request
      - input: Try again, but no calls.
        action: [ASK_ALT_CHANNEL]
        trace: {submission_gate: [NO_GRANTED_CHANNEL]}

  - id: outcome-unknown
    tools: &silent
      SUBMIT_REQUEST: {status: unknown}
    input: *request
    action: [SUBMIT_REQUEST, REPORT_UNCONFIRMED_AND_SUMMARY]
    require_text:
      equals: >-
        Organisation: Ironbridge. Contact: Marta. Phone: 2025550134.
        I could not confirm that your request arrived, and will not send it twice.
      case_sensitive: true
    state: {service_request.status: PENDING_CONFIRMATION, execution.attempt_status: unknown}

  - id: unknown-outcome-is-not-retried-zh
    tools: *silent
    turns:
      - input: *request-zh
      - input: 重试
        action: [REPORT_UNCONFIRMED_AND_SUMMARY]
        require_text: 13900139000。暂时无法确认申请是否送达，我不会重复发送。
        trace: {submission_gate: [PENDING_CONFIRMATION]}

  - id: ok-without-a-receipt
    tools:
      SUBMIT_REQUEST: {result: {}}
    input: *request
    action: [SUBMIT_REQUEST, REPORT_UNCONFIRMED_AND_SUMMARY]
    state: {execution: {attempt_status: unknown, last_observation: '["ok", null]'}}

  - id: error-with-a-receipt
    tools:
      SUBMIT_REQUEST: {status: error, result: {receipt: R-9, message: The desk is closed.}}
    input: *request
    action: [SUBMIT_REQUEST, REPORT_FAILURE_SAFE]
    require_text: The desk is closed.
    forbid_text: R-9

  - id: error-message-holds-a-reason-code
    tools:
      SUBMIT_REQUEST: {status: error, result: {message: Rejected with MISSING_CONTACT.}}
    input: *request
    require_text: did not go through
    forbid_text: Rejected
    trace: {veto: INTERNAL_CODE}

  - id: error-messages-claim-too-much
    tools:
      SUBMIT_REQUEST:
        - {status: error, result: {message: Submitted for review.}}
        - {status: error, result: {message: We will contact you.}}
        - {status: error, result: {message: We will call you.}}
        - {status: error, result: {message: We will message you.}}
    turns:
      - input: *request
        trace: &vetoed {veto: UNBACKED_CLAIM}
      - {input: Retry., trace: *vetoed}
      - {input: Retry., trace: *vetoed}
      - {input: Retry., trace: *vetoed}
    require_text: {contains: did not go through, times: 4}

  - id: error-messages-claim-too-much-zh
    tools:
      SUBMIT_REQUEST:
        - {status: error, result: {message: 工单已提交。}}
        - {status: error, result: {message: 工单已经提交。}}
        - {status: unknown, result: {message: 稍后会联系您。}}
    turns:
      - {input: *request-zh, trace: *vetoed}
      - {input: 重试, trace: *vetoed}
      - input: 重试
        trace: *vetoed
        require_text: {equals: 暂时无法确认申请是否送达，我不会重复发送。}
