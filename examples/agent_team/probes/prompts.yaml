- id: everyone-gets-the-first-prompt
  edits:
    - file: team.py
      find: self.prompt_for(name)
      replace: self.prompt_for(next(iter(self.roles)))
  breaks: [names-its-reader]

- id: roster-lists-only-the-others
  edits:
    - file: team.py
      find: in self.roles.items()
      replace: in self.roles.items() if name != reader
  breaks: [roster-includes-the-reader]

- id: head-count-is-written-out
  says: The template was written for a team of three.
  edits:
    - file: prompt.md
      find: "{{size}}"
      replace: "3"
  breaks: [roster-matches-the-head-count]

- id: newest-message-is-added-again
  edits:
    - file: team.py
      find: .join(self.board)
      replace: .join(self.board + self.board[-1:])
  breaks: [no-message-twice]

- id: template-names-an-unknown-value
  edits:
    - file: prompt.md
      find: "{{role}}"
      replace: "{{job}}"
  breaks: [no-placeholders]
