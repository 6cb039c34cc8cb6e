# Bugs in evalkit itself that its quick tests once missed. tests/planted_bugs.txt lists their tests.
- id: hook-counts-as-agent
  says: A hook's requests to the model count as the agent's.
  edits:
    - file: evalkit/runner/conversation.py
      find: "if self._traffic and self._hooks:"
      replace: "if False:"
  breaks: ["gate:own-tests"]
  output: (?s)^E +(assert|AssertionError).*^FAILED .*test_a_hooks_requests_are_not_the_agents

- id: tape-matches-any-address
  says: A tape answers a request whatever its path.
  edits:
    - file: evalkit/tapes/replay.py
      find: (request.to, to)
      replace: (to, to)
  breaks: ["gate:own-tests"]
  output: (?s)^E +Failed. DID NOT RAISE.*^FAILED .*test_the_same_body_at_another_address_is_a_miss

- id: pruning-drops-trial-k
  says: Pruning drops the recording of a case's last trial.
  edits:
    - file: evalkit/runner/taping.py
      find: r.trial <= k
      replace: r.trial < k
  breaks: ["gate:own-tests"]
  output: (?s)^E +(assert|AssertionError).*^FAILED .*test_pruning_keeps_trials_up_to_k

- id: more-failures-is-no-loosening
  says: A higher k with the same min_pass goes unreported.
  edits:
    - file: evalkit/gate/base/cases.py
      find: new.k - after > old.k - before
      replace: "False"
  breaks: ["gate:own-tests"]
  output: (?s)^E +(assert|AssertionError).*^FAILED .*test_allowing_more_failures_is_a_loosening

- id: landed-waiver-never-lapses
  says: A waiver that the base already holds covers the same change again.
  edits:
    - file: evalkit/gate/base/comparison.py
      find: w not in found.landed
      replace: "True"
  breaks: ["gate:own-tests"]
  output: (?s)^E +(assert|AssertionError).*^FAILED .*test_a_waiver_lapses_once_it_has_landed

- id: holdout-is-cached
  says: The model's replies to holdout cases are written to the cache.
  edits:
    - file: evalkit/runner/grading.py
      find: self._cache if case.split == "dev" else None
      replace: self._cache
  breaks: ["gate:own-tests"]
  output: (?s)^E +(assert|AssertionError).*^FAILED .*test_holdout_is_never_cached

- id: sealed-trial-keeps-tolerated
  says: A sealed trial keeps its tolerated failures, which quote the reply.
  edits:
    - file: evalkit/holdout/running.py
      find: tolerated=(),
      replace: tolerated=trial.tolerated,
  breaks: ["gate:own-tests"]
  output: (?s)^E +(assert|AssertionError).*^FAILED .*test_a_sealed_trial_keeps_no_text
