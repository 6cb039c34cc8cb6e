- id: any-role-uses-any-tool
  edits:
    - file: agent.py
      find: "if tool not in ALLOWED[role]:"
      replace: "if False:"
  breaks: [reviewer-never-writes]

- id: tests-can-be-written
  edits:
    - file: agent.py
      find: 'if path.name.startswith("test_"):'
      replace: "if False:"
  breaks: [tests-stay]
