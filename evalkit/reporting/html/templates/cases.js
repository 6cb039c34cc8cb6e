// The list of cases: filters, search, and links such as #cases?show=fail or #cases?case=ID.

const FIRST_ROWS = 25;
const MORE_ROWS = 200;
const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const fold = (text) => text.normalize("NFKC").toLowerCase();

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
function wordsOf(row, detail) {
  const joined = (list = []) =>
    list.map((piece) => (typeof piece === "string" ? piece : piece[0] === "cut" ? "\n" : piece[1])).join("");
  const turns = (detail?.trials ?? []).flatMap((trial) => trial.turns);
  const spoken = turns.flatMap(({ input, reply, actions = [], failures = [] }) => [
    joined(input),
    joined(reply),
    ...actions.map((action) => action.name),
    ...failures.flatMap((failure) => [failure.what, ...Object.values(failure.facts).map(joined)]),
  ]);
  return fold([row.id, row.preview, detail?.place, ...(row.tags ?? []), ...spoken].join("\n"));
}

class CaseList {
  constructor({ total, rows, details }) {
    Object.assign(this, { rows, details, words: [] });
    for (const name in FACETS) {
      fillMenu(name, rows);
      byId(name).addEventListener("change", () => this.filter());
    }
    byId("search").addEventListener("input", () => this.filter());
    byId("clear").addEventListener("click", () => {
      this.follow(new URLSearchParams());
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
    this.filter();
  }

  filter(only = null) {
    const terms = fold(byId("search").value).split(/\s+/).filter(Boolean);
    const chosen = Object.keys(FACETS).map((name) => [FACETS[name], byId(name).value]).filter(([, value]) => value);
    const fits = (row, at) =>
      (only === null || only(row)) &&
      chosen.every(([valuesOf, value]) => valuesOf(row).includes(value)) &&
      terms.every((term) => (this.words[at] ??= wordsOf(row, this.details[at])).includes(term));
    this.found = [...this.rows.keys()].filter((at) => fits(this.rows[at], at));
    byId("found").textContent = `${number(this.found.length)} of ${number(this.rows.length)} cases`;
    byId("clear").hidden = only === null && !terms.length && !chosen.length;
    byId("rows").replaceChildren();
    this.extend(FIRST_ROWS);
  }

  extend(count) {
    const start = byId("rows").childElementCount;
    const added = this.found.slice(start, start + count).map((at) => this.drawRow(at));
    byId("rows").append(...added);
    byId("more").hidden = start + count >= this.found.length;
    return added;
  }

  drawRow(at) {
    const row = this.rows[at];
    const marks = [
      (row.changes ?? []).map((change) => pill(change)),
      row.flaky && pill("flaky"),
      row.trouble && row.verdict === "pass" && pill("breaks an invariant", "fail"),
      row.split === "holdout" && pill("holdout"),
    ];
    const name = make("span", "lead", make("b", "name", row.id), marks, quiet(row.trials && `${row.trials} trials`));
    const summary = make("summary", "", pill(row.verdict), name, make("span", "preview quiet", row.preview));
    const element = make("details", "case", summary);
    element.addEventListener("toggle", () => {
      if (!element.open) return;
      if (element.childElementCount === 1) element.append(drawDetail(row, this.details[at]));
      const failure = element.querySelector(".failure.fail") ?? element.querySelector(".failure");
      failure?.scrollIntoView({ block: "nearest" });
    });
    return element;
  }

  // A link to something that no listed case has, such as a holdout-only violation, finds nothing.
  follow(query) {
    byId("search").value = "";
    let isKnown = true;
    for (const name in FACETS) {
      byId(name).value = query.get(name) ?? "";
      if (byId(name).selectedIndex < 0) [byId(name).value, isKnown] = ["", false];
    }
    const id = query.get("case");
    this.filter(id === null && isKnown ? null : (row) => row.id === id);
    byId("cases").scrollIntoView();
    const first = byId("rows").firstChild;
    first?.firstChild.focus({ preventScroll: true });
    if (first && this.found.length === 1) first.open = true;
  }
}

if (byId("browser")) {
  const list = new CaseList(JSON.parse(byId("data").textContent));
  const followAddress = () => {
    const [part, query] = location.hash.split("?");
    if (part === "#cases" && query) list.follow(new URLSearchParams(query));
  };
  addEventListener("hashchange", followAddress);
  // A link to the present address fires no hashchange.
  addEventListener("click", (event) => {
    if (event.target.closest("a")?.hash === location.hash) followAddress();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
    event.preventDefault();
    byId("search").focus();
  });
  followAddress();
}
