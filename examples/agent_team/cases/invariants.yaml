invariants:
  - id: names-its-reader
    says: A prompt opens with the name of the member who reads it.
    each: prompts
    expr: item.text.startsWith("You are " + item.to + ",")

  - id: roster-includes-the-reader
    says: Members find themselves on the roster.
    each: prompts
    expr: item.to in findall(item.text, r"(?m)^- (.+?):")

  - id: roster-matches-the-head-count
    says: The roster has as many members as the prompt says.
    each: prompts
    expr: findall(item.text, r"a team of (\d+)") == [string(size(findall(item.text, "(?m)^- ")))]

  - id: no-message-twice
    says: A prompt shows each message of the board once.
    each: prompts
    expr: >
      cel.bind(messages, findall(item.text, r"(?m)^\[\d+\] (.*)"),
        size(messages) > 0 && messages == messages.distinct())

  - builtin: no-placeholders
