- id: three-members-follow-a-thread
  given:
    team: {Ash: planner, Birch: builder, Cedar: reviewer}
  turns:
    - input: Add a search box.
      require_prompt: Add a search box.
    - input: It must work without a mouse.
      require_prompt: [Add a search box., without a mouse]
      expr: prompts.map(p, p.to) == ["Ash", "Birch", "Cedar"]

- id: one-member-works-alone
  given:
    team: {Ash: builder}
  input: Fix the footer.
  require_prompt: [a team of 1., Fix the footer.]
