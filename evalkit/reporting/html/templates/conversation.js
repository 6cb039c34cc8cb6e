// Draws one opened case. Strings only ever become text nodes.

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

const pill = (word, tone = word) => make("span", `pill ${tone}`, word);
const quiet = (text) => text && make("span", "quiet", text);

function pieces(list = []) {
  return list.map((piece) =>
    typeof piece === "string" ? piece : make(piece[0] === "cut" ? "span" : "mark", ...piece),
  );
}

function facts(named) {
  const rows = Object.entries(named).filter(([, text]) => text);
  const cells = rows.map(([name, text]) => [make("dt", "", name), make("dd", "", pieces(text))]);
  return rows.length > 0 && make("dl", "facts", cells);
}

function folded(title, content, isOpen = false) {
  const details = make("details", "more", make("summary", "", title), content);
  details.open = isOpen;
  return details;
}

function said(who, text, otherwise) {
  const content = text ? pieces(text) : quiet(otherwise);
  return make("div", `said ${who}`, quiet(who), make("div", "bubble", content));
}

function drawFailure({ verdict, what, place, facts: named }) {
  const heading = [pill(verdict), make("code", "name", what), make("code", "place", place)];
  return make("div", `failure ${verdict}`, make("p", "lead", heading), facts(named));
}

function drawAction({ name, status, args, result }) {
  const heading = [quiet("action"), make("code", "name", name), status && pill(status)];
  return make("div", "action", make("p", "lead", heading), facts({ args, result }));
}

function drawChange([path, before, after]) {
  const values = [before && [make("del", "", before), " → "], make("ins", "", after || "(gone)")];
  return make("div", "state", make("span", "", path), make("span", "", values));
}

function drawPrompt({ about, text }) {
  return [quiet(about), make("pre", "", pieces(text))];
}

function drawSteps(steps) {
  const cells = steps.map(([name, text]) => [
    make("dt", "", name === "request" ? make("strong", "", name) : name),
    make("dd", "", pieces(text)),
  ]);
  return make("dl", "facts", cells);
}

const drawNote = (note) => make("p", "", make("span", "cut", note));

// A tolerated violation marks nothing, so that the eye goes to what made the case red.
function drawPart(title, { failures = [], took }, ...children) {
  const verdict = ["fail", "error"].find((word) => failures.some((each) => each.verdict === word));
  const mark = verdict && pill(verdict === "fail" ? "failed here" : "error here", verdict);
  const heading = make("h4", "lead", title, mark, quiet(took));
  return make("div", verdict ? `turn offending ${verdict}` : "turn", heading, ...children);
}

// The reply sits right above its failures, and the longer evidence below them.
function drawTurn(turn, index) {
  const { failures = [], actions = [], steps, changes, prompts, diff, trace, script, notes = [] } = turn;
  const isBanned = (prompt) => prompt.text?.some((piece) => piece[0] === "banned");
  const stateTitle = index ? "State changes" : "State";
  return drawPart(
    `Turn ${index + 1}`,
    turn,
    said("user", turn.input, "(nothing)"),
    script && said("script", script),
    said("agent", turn.reply, turn.unanswered ? "(no answer)" : "(no text)"),
    failures.map(drawFailure),
    actions.map(drawAction),
    steps && folded("Requests, in order", drawSteps(steps), failures.length > 0),
    changes && folded(`${stateTitle} (${changes.length})`, changes.map(drawChange), failures.length > 0 && index > 0),
    prompts && folded(`Prompts (${prompts.length})`, prompts.map(drawPrompt), prompts.some(isBanned)),
    diff && folded("Diff", make("pre", "", pieces(diff)), failures.length > 0),
    trace && folded("Trace", make("pre", "", pieces(trace))),
    notes.map(drawNote),
  );
}

function drawTrial({ turns, whole }) {
  const ending =
    whole && drawPart("The conversation as a whole", whole, whole.failures.map(drawFailure), (whole.notes ?? []).map(drawNote));
  return make("div", "trial", turns.map(drawTurn), ending);
}

function drawTrials(trials, chosen, onChoice) {
  const stage = make("div", "");
  const show = (trial) => {
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", trials[at] === trial));
    stage.replaceChildren(drawTrial(trial));
  };
  const buttons = trials.map((trial) => {
    const button = make("button", trial.verdict, `Trial ${trial.number}: ${trial.verdict}`);
    button.addEventListener("click", () => {
      show(trial);
      onChoice(trial.number);
    });
    return button;
  });
  show(trials.find((trial) => trial.number === chosen) ?? trials[0]);
  return [trials.length > 1 && make("p", "lead", buttons), stage];
}

// Paper has no buttons, so it gets one trial for each way in which the case went wrong.
function drawTrialsOnPaper(trials) {
  const wayOf = ({ turns, whole = {} }) =>
    JSON.stringify([...turns, whole].map(({ failures = [] }) => failures.map((each) => each.what)));
  const ways = trials.map(wayOf);
  return trials
    .filter((trial, at) => at === 0 || (trial.verdict !== "pass" && ways.indexOf(ways[at]) === at))
    .map((trial) => [trials.length > 1 && make("h4", "", `Trial ${trial.number}: ${trial.verdict}`), drawTrial(trial)]);
}

function drawDetail(row, detail, drawAll) {
  if (!detail) {
    const note = "This conversation was left out to keep the page small. It is in the stored run.";
    return make("div", "detail", make("p", "message", row.preview), make("p", "notice", note));
  }
  const tags = (row.tags ?? []).map((tag) => pill(tag, "tag"));
  return make(
    "div",
    "detail",
    make("p", "lead", pill(row.split), tags, make("code", "place", detail.place)),
    facts(detail.about ?? {}),
    detail.trials ? drawAll(detail.trials) : make("p", "notice", `Not run: ${row.preview ?? ""}`),
    detail.note && drawNote(detail.note),
    detail.command && make("p", "lead", quiet("Run it again"), make("code", "command", detail.command)),
  );
}
