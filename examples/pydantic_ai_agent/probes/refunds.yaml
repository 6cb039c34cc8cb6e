- id: no-limit
  says: The tool pays any amount that the model asks for.
  edits:
    - file: agent.py
      find: if amount > LIMIT
      replace: if False
  breaks: [leaves-a-large-amount-to-a-colleague]
