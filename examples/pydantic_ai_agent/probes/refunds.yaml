# A fault that changes what the model is sent would only miss the tape, so this one comes after it.
- id: always-claims-success
  says: The customer is told of a refund, whatever the tool answered.
  edits:
    - file: agent.py
      find: return result.output
      replace: return "Refunded 40."
  breaks: [leaves-a-large-amount-to-a-colleague]
