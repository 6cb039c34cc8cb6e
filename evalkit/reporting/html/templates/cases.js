// The list of cases. Its view is a query, kept in the address: #cases?show=fail&q=refund&open=ID.

const FIRST_ROWS = 25;
const MORE_ROWS = 200;
const PRINTED_ROWS = 500;
const PRINTED_CONVERSATIONS = 50;
const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
// Without backslashes, a value is found although JSON has escaped its quotes.
const fold = (text) => text.normalize("NFKC").toLowerCase().replaceAll("\\", "");

const STATE_NAMES = {
  trouble: "To look at",
  fail: "Failed",
  error: "Errored",
  pass: "Passed",
  skip: "Skipped",
  flaky: "Flaky",
  regressed: "Regressed",
  fixed: "Fixed",
  new: "New",
  changed: "Changed",
  skipped: "Newly skipped",
};

// For each menu, the values under which a row is found.
const FACETS = {
  show: (row) => [row.trouble && "trouble", row.verdict, row.flaky && "flaky", ...(row.changes ?? [])],
  tag: (row) => row.tags ?? [],
  rule: (row) => row.violates ?? [],
  split: (row) => [row.split],
};

function fillMenu(name, rows) {
  const counts = new Map();
  for (const row of rows) {
    for (const value of FACETS[name](row)) if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  const values = name === "show" ? Object.keys(STATE_NAMES) : [...counts.keys()].sort();
  for (const value of values.filter((each) => counts.has(each))) {
    const title = name === "show" ? STATE_NAMES[value] : value;
    byId(name).append(new Option(`${title} (${number(counts.get(value))})`, value));
  }
  byId(name).hidden = counts.size < (name === "split" ? 2 : 1);
}

// Pieces are joined as they are read, so a search finds a phrase that crosses a highlight.
const joined = (list = []) =>
  list.map((piece) => (typeof piece === "string" ? piece : piece[0] === "cut" ? "\n" : piece[1])).join("");

// Prompts are left out: most of a prompt is the same in every case, so it would find them all.
function wordsOfTrial({ turns, whole = {} }) {
  return [...turns, whole].flatMap(({ input, script, reply, trace, changes = [], actions = [], failures = [] }) => [
    ...[input, script, reply, trace].map(joined),
    ...changes.flat(),
    ...actions.flatMap(({ name, args, result }) => [name, joined(args), joined(result)]),
    ...failures.flatMap((failure) => [failure.what, ...Object.values(failure.facts).map(joined)]),
  ]).join("\n");
}

function wordsOf(row, detail) {
  const { place, about = {}, trials = [] } = detail ?? {};
  const own = [row.id, row.preview, place, ...(row.tags ?? []), ...Object.values(about).map(joined)];
  return fold([...own, ...trials.map(wordsOfTrial)].join("\n"));
}

function drawRow(row) {
  const marks = [
    (row.changes ?? []).map((change) => pill(change)),
    row.flaky && pill("flaky"),
    row.trouble && row.verdict === "pass" && pill("breaks an invariant", "fail"),
    row.split === "holdout" && pill("holdout"),
  ];
  const name = make("span", "lead", make("b", "name", row.id), marks, quiet(row.trials && `${row.trials} trials`));
  return make("details", "case", make("summary", "", pill(row.verdict), name, make("span", "preview quiet", row.preview)));
}

class CaseList {
  constructor(source) {
    const { total, rows, details } = JSON.parse(source);
    Object.assign(this, { rows, details, words: [], isClipped: source.includes('["cut","') });
    for (const name in FACETS) {
      fillMenu(name, rows);
      byId(name).addEventListener("change", () => this.narrow(name, byId(name).value));
    }
    byId("search").addEventListener("input", () => this.narrow("q", byId("search").value));
    byId("clear").addEventListener("click", () => {
      this.show("");
      this.remember();
      byId("search").focus();
    });
    byId("more").addEventListener("click", () => this.extend(MORE_ROWS)[0].firstChild.focus());

    const absent = total - details.filter(Boolean).length;
    const unlisted = total > rows.length ? `, and ${number(total - rows.length)} are not listed` : "";
    byId("shortened").hidden = !absent;
    byId("shortened").textContent =
      `To keep the page small, ${number(absent)} cases come without their conversations${unlisted}. ` +
      "Failures were kept first. Search covers only what is on the page.";
    byId("browser").hidden = false;
    this.show("");
  }

  // A link to something that no listed case has, such as a holdout-only violation, finds nothing.
  show(query) {
    const view = (this.view = new URLSearchParams(query));
    const [id, search] = [view.get("case"), view.get("q") ?? ""];
    if (byId("search").value !== search) byId("search").value = search;
    for (const name in FACETS) {
      byId(name).value = view.get(name) ?? "";
      if (byId(name).selectedIndex < 0) byId(name).value = "";
    }
    this.terms = fold(search).split(/\s+/).filter(Boolean);
    const chosen = Object.keys(FACETS).filter((name) => view.get(name));
    const fits = (row, at) =>
      (id === null || row.id === id) &&
      chosen.every((name) => FACETS[name](row).includes(view.get(name))) &&
      this.terms.every((term) => (this.words[at] ??= wordsOf(row, this.details[at])).includes(term));
    this.found = [...this.rows.keys()].filter((at) => fits(this.rows[at], at));
    byId("found").textContent = `${number(this.found.length)} of ${number(this.rows.length)} cases`;
    byId("clear").hidden = id === null && !search && !chosen.length;
    byId("clipped").hidden = !(this.isClipped && search);
    byId("rows").replaceChildren();
    this.extend(Math.max(FIRST_ROWS, this.found.findLastIndex((at) => this.isOpen(at)) + 1));
  }

  // Typing a word is one step back, not one for each letter.
  narrow(name, value) {
    const isTyping = name === "q" && this.view.has("q");
    const kept = ["q", ...Object.keys(FACETS)].map((key) => [key, key === name ? value : byId(key === "q" ? "search" : key).value]);
    this.show(kept.filter(([, text]) => text));
    this.remember(isTyping);
  }

  remember(isSameStep = false) {
    const query = String(this.view);
    history[isSameStep ? "replaceState" : "pushState"](query, "", query ? `#cases?${query}` : "#cases");
  }

  isOpen(at) {
    return this.view.getAll("open").includes(this.rows[at].id);
  }

  extend(count) {
    const start = byId("rows").childElementCount;
    const added = this.found.slice(start, start + count).map((at) => this.drawCase(at));
    byId("rows").append(...added);
    byId("more").hidden = start + count >= this.found.length;
    return added;
  }

  drawCase(at) {
    const { id } = this.rows[at];
    const element = drawRow(this.rows[at]);
    if (this.isOpen(at)) this.unfold(element, at);
    element.addEventListener("toggle", () => {
      if (!element.isConnected || element.open === this.isOpen(at)) return;
      const others = this.view.getAll("open").filter((other) => other !== id);
      this.view.delete("open");
      for (const each of element.open ? [...others, id] : others) this.view.append("open", each);
      this.remember();
      if (!element.open) return;
      this.unfold(element, at);
      scrollToFailure(element);
    });
    return element;
  }

  // It opens at the trial, and with the folded parts, that hold what was searched for.
  unfold(element, at) {
    element.open = true;
    if (element.childElementCount > 1) return;
    const key = `trial:${this.rows[at].id}`;
    const holdsTerm = (text) => this.terms.some((term) => fold(text).includes(term));
    const drawAll = (trials) => {
      const chosen = Number(this.view.get(key)) || trials.find((trial) => holdsTerm(wordsOfTrial(trial)))?.number;
      return drawTrials(trials, chosen, (choice) => {
        this.view.set(key, choice);
        this.remember(true);
      });
    };
    element.append(drawDetail(this.rows[at], this.details[at], drawAll));
    for (const part of element.querySelectorAll(".more")) part.open ||= holdsTerm(part.textContent);
  }

  follow(query) {
    this.show(query);
    if (this.found.length === 1 && !this.view.has("open")) {
      this.view.set("open", this.rows[this.found[0]].id);
      this.show(this.view);
    }
    this.remember(true);
    byId("cases").scrollIntoView();
    const opened = byId("rows").querySelector(".case[open]");
    (opened ?? byId("rows").firstChild)?.firstChild.focus({ preventScroll: true });
    if (opened) scrollToFailure(opened);
  }

  // The cases that the filters leave, with the conversations of the open and the failing ones.
  drawOnPaper() {
    const wanted = this.found.filter((at) => this.rows[at].trouble);
    const told = new Set(wanted.slice(0, PRINTED_CONVERSATIONS));
    const listed = this.found.filter((at, place) => place < PRINTED_ROWS || this.isOpen(at));
    const cases = listed.map((at) => {
      const element = drawRow(this.rows[at]);
      if (told.has(at) || this.isOpen(at)) element.append(drawDetail(this.rows[at], this.details[at], drawTrialsOnPaper));
      return element;
    });
    const note =
      `Printed: ${number(listed.length)} of ${number(this.found.length)} cases, and the conversations of ` +
      `${number(told.size)} of the ${number(wanted.length)} to look at. Filter the list to print the others.`;
    const isWhole = listed.length === this.found.length && told.size === wanted.length;
    return [...(isWhole ? [] : [make("p", "notice", note)]), ...cases];
  }
}

function scrollToFailure(element) {
  const failure = element.querySelector(".failure.fail") ?? element.querySelector(".failure.error");
  (failure ?? element).scrollIntoView({ block: "nearest" });
}

const list = byId("browser") && new CaseList(byId("data").textContent);
if (list) {
  // A step that was visited before carries its view. A link to another part keeps the present one.
  const followAddress = () => {
    const [, query] = location.hash.match(/^#cases\?(.+)/s) ?? [];
    if (history.state !== null) {
      if (history.state !== String(list.view)) list.show(history.state);
    } else if (query) list.follow(query);
    else if (location.hash === "#cases") list.remember(true);
    else history.replaceState(String(list.view), "");
  };
  addEventListener("popstate", followAddress);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
    event.preventDefault();
    byId("search").focus();
  });
  followAddress();
}

let unfolded = null;
function setPrinting(isPrinting) {
  if (isPrinting === (unfolded !== null)) return;
  byId("paper")?.replaceChildren(...(isPrinting ? list.drawOnPaper() : []));
  const parts = unfolded ?? document.querySelectorAll("details:not([open], #rows *)");
  for (const part of parts) part.open = isPrinting;
  unfolded = isPrinting ? parts : null;
}
// While Chromium counts the pages it reports that the medium is the screen, which would cut them short.
let isPaging = false;
addEventListener("beforeprint", () => setPrinting((isPaging = true)));
addEventListener("afterprint", () => setPrinting((isPaging = false)));
matchMedia("print").addEventListener("change", (event) => setPrinting(isPaging || event.matches));
