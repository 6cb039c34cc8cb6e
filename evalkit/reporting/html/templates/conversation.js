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

// The reply sits right above its failures, and the longer evidence below them.
function drawTurn(turn, index) {
  const { failures = [], actions = [], changes, prompts, trace, notes = [] } = turn;
  const isOffending = failures.length > 0;
  const isBanned = (prompt) => prompt.text?.some((piece) => piece[0] === "banned");
  const stateTitle = index ? "State changes" : "State";
  return make(
    "div",
    isOffending ? "turn offending" : "turn",
    make("h4", "lead", `Turn ${index + 1}`, quiet(turn.took)),
    said("user", turn.input, "(nothing)"),
    said("agent", turn.reply, turn.unanswered ? "(no answer)" : "(no text)"),
    failures.map(drawFailure),
    actions.map(drawAction),
    changes && folded(`${stateTitle} (${changes.length})`, changes.map(drawChange), isOffending && index > 0),
    prompts && folded(`Prompts (${prompts.length})`, prompts.map(drawPrompt), prompts.some(isBanned)),
    trace && folded("Trace", make("pre", "", pieces(trace))),
    notes.map((note) => make("p", "", make("span", "cut", note))),
  );
}

function drawTrials(trials) {
  const stage = make("div", "trial");
  const buttons = trials.map((trial) => {
    const button = make("button", trial.verdict, `Trial ${trial.number}: ${trial.verdict}`);
    button.addEventListener("click", () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      stage.replaceChildren(...trial.turns.map(drawTurn));
    });
    return button;
  });
  buttons[0].click();
  return [trials.length > 1 && make("p", "lead", buttons), stage];
}

function drawDetail(row, detail) {
  if (!detail) {
    const note = "This conversation was left out to keep the page small. It is in the stored run.";
    return make("div", "detail", make("p", "message", row.preview), make("p", "notice", note));
  }
  const tags = (row.tags ?? []).map((tag) => pill(tag, "tag"));
  return make(
    "div",
    "detail",
    make("p", "lead", pill(row.split), tags, make("code", "place", detail.place)),
    facts({ origin: detail.origin && [detail.origin], given: detail.given }),
    detail.trials ? drawTrials(detail.trials) : make("p", "notice", `Not run: ${row.preview ?? ""}`),
    detail.note && make("p", "", make("span", "cut", detail.note)),
  );
}
