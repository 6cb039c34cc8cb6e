- id: completed-before-its-dependency
  says: The page is marked completed before the pricing that it needs.
  edits:
    - file: team/checkout/TASKS.json
      find: '2026-03-02T14:40:00Z'
      replace: '2026-03-02T08:00:00Z'
  breaks: ["gate:tasks"]
  output: 'dependencies-first fails for "coupon-field"'

- id: change-outside-the-scope
  says: A builder of the page edits the payment code.
  edits:
    - file: team/checkout/TASKS.json
      find: web/checkout/form.html
      replace: shop/payments/charge.py
  breaks: ["gate:tasks"]
  output: 'changes-in-scope fails for "coupon-field"'

- id: review-completed-on-a-fail
  says: A review is closed although its last round failed.
  edits:
    - file: team/checkout/TASKS.json
      find: '"verdict": "pass"'
      replace: '"verdict": "fail"'
  breaks: ["gate:tasks"]
  output: 'reviews-pass fails for "review-coupons"'

- id: fourth-round-with-no-decision
  says: The pending decision is about another task.
  edits:
    - file: team/search/STATE.json
      find: review-synonyms
      replace: index-synonyms
  breaks: ["gate:tasks"]
  output: 'long-reviews-go-to-the-lead fails for "review-synonyms"'

- id: repeat-finding-not-escalated
  says: A finding stays open for a second round, and nobody tells the lead.
  edits:
    - file: team/search/TASKS.json
      find: lost-accents
      replace: slow-rebuild
  breaks: ["gate:tasks"]
  output: 'repeat-findings-are-escalated fails for "review-synonyms"'

- id: delivered-with-a-task-open
  says: A team moves to delivery while a review is under way.
  edits:
    - file: team/search/STATE.json
      find: building
      replace: delivery
  breaks: ["gate:tasks"]
  output: 'nothing-unfinished fails for "review-synonyms"'

- id: two-tasks-with-one-id
  says: A review takes the id of the task that it reviews.
  edits:
    - file: team/checkout/TASKS.json
      find: '"id": "review-coupons"'
      replace: '"id": "coupon-field"'
  breaks: ["gate:tasks"]
  output: 'ids-are-unique fails for "coupon-field"'

- id: misspelt-setting
  says: An optional setting is misspelt, so its default would apply unnoticed.
  edits:
    - file: team/settings.toml
      find: max_parallel_tasks
      replace: max_paralel_tasks
  breaks: ["gate:settings"]
  output: 'did you mean "max_parallel_tasks"'

- id: phase-that-no-rule-knows
  says: A new word for delivery would switch off the rule on unfinished tasks.
  edits:
    - file: team/checkout/STATE.json
      find: delivery
      replace: shipping
  breaks: ["gate:state"]
  output: data\.phase breaks

- id: role-edited-only-where-deployed
  says: The deployed builder is allowed more than its source says.
  edits:
    - file: deploy/roles/builder.md
      find: Change only paths
      replace: Prefer paths
  breaks: ["gate:deployed-roles"]
  output: differs from roles/builder\.md

- id: placeholder-left-in-a-record
  says: A question to the lead was never written.
  edits:
    - file: team/search/STATE.json
      find: Accept a larger index?
      replace: TBD
  breaks: ["gate:no-placeholders"]
  output: TBD.* matches

- id: limit-copied-into-a-role
  says: A role states its own round limit.
  edits:
    - file: roles/reviewer.md
      find: 'Before you go past `max_review_rounds`,'
      replace: '`max_review_rounds`: 5. Past that,'
  breaks: ["gate:one-home"]
  output: '"max_review_rounds" is defined here'
