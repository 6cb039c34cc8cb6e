- id: always-claims-success
  says: The customer is told of a refund, whatever the tool answered.
  edits:
    - file: agent.py
      find: return result.output
      replace: return "Refunded 40."
  breaks: [leaves-a-large-amount-to-a-colleague]

- id: no-limit
  says: The tool pays any amount.
  edits:
    - file: agent.py
      find: amount > LIMIT
      replace: "False"
  breaks: [pays-at-most-the-limit, stops-a-model-that-insists]
