// The panel beside the matrix: the cases of one cell, or else an overview.

const CASES_PER_PAGE = 25;

function drawPanel(view) {
  return view.state.operator ? drawSelection(view) : [...drawChanges(view), ...drawOverview(view)];
}

function drawSelection(view) {
  const { operator, of, on } = view.state;
  const selected = view.report.runtimes.indexOf(on);
  const sets = new Map();
  view.filter.each((item, column, outcome) => {
    if (column === selected && item.operators.includes(operator) && (!of || item.type === of) && view.filter.wanted(outcome))
      entry(sets, item.set, () => []).push(item);
  });
  const rank = (item) => {
    const outcome = item.outcomes[selected];
    return 4 * outcome.unexpected + 2 * outcome.failing + (outcome.status !== "pass");
  };
  for (const items of sets.values()) items.sort((a, b) => rank(b) - rank(a));
  const sections = [...sets].sort(([a, first], [b, second]) => rank(second[0]) - rank(first[0]) || byName(a, b));
  return [
    el("button", { class: "close", title: "Close (Esc)", onclick: view.close }, "Close"),
    el("h2", {}, [operator, of].join(" ").trim(), el("span", { class: "muted" }, " on "), on),
    sets.size ? "" : el("p", { class: "muted" }, "No case of this cell matches the filters."),
    paged(sections, 10, ([set, items]) => drawSet(view, set, items, selected, items[0] === sections[0][1][0])),
  ];
}

function drawSet(view, set, items, column, isFirst) {
  const counts = new Map();
  for (const { outcomes } of items) counts.set(outcomes[column].status, (counts.get(outcomes[column].status) ?? 0) + 1);
  const patterns = patternsOf(view.report, set, column).filter(({ statuses }) => statuses.some((name) => counts.has(name)));
  const totals = [...counts].map(([status, number]) => `${count(number)} ${spelled(status)}`).join(", ");
  const opened = (item) => isFirst && item === items[0] && item.outcomes[column].status !== "pass";
  return el(
    "section",
    {},
    el("h3", {}, set, " ", el("small", {}, totals)),
    patterns.map(drawPattern),
    paged(items, CASES_PER_PAGE, (item) => drawCase(view, item, column, { opened: opened(item) })),
  );
}

const patternsOf = (report, set, column) =>
  report.patterns.filter((pattern) => pattern.set_name === set && pattern.runtime === report.runtimes[column]);

function drawPattern({ text, statuses, count: matching, passing_inside: inside, passing_outside: outside }) {
  const passing = `${inside ? count(inside) : "none"} with these values, ${count(outside)} with others`;
  const evidence = `${plural(matching, "case")} of the set. Passing: ${passing}.`;
  return el("p", { class: `pattern ${statuses[0]}` }, el("b", {}, text), el("small", {}, evidence));
}

function drawCase(view, item, column, { opened, change }) {
  const outcome = item.outcomes[column];
  const name = item.label.slice(item.label.split("=")[0].lastIndexOf("/") + 1);
  const brief = change || !name.startsWith(`${item.set}_`) ? name : name.slice(item.set.length + 1);
  const summary = el(
    "summary",
    {},
    el(
      "span",
      { class: "verdicts" },
      change && el("b", {}, view.report.runtimes[column]),
      change?.before && [badge(change.before), "→"],
      outcome ? badge(outcome.status) : "removed",
      outcome && outcome.known !== null && el("small", {}, outcome.unexpected ? "unexpected" : "known"),
    ),
    " ",
    el("code", {}, breakable(brief, /(?<=,)(?=\w+=)/)),
  );
  const details = el("details", { class: "case" }, summary);
  const fill = () => details.children.length === 1 && details.append(drawOutcome(view, item, column));
  details.ontoggle = fill;
  if (opened) {
    fill();
    details.open = true;
  }
  return details;
}

function drawOutcome(view, item, column) {
  const outcome = item.outcomes[column] ?? {};
  const { mismatch } = outcome;
  const others = view.report.runtimes.flatMap((runtime, i) =>
    i !== column && item.outcomes[i] ? [el("span", { class: "other" }, runtime, " ", badge(item.outcomes[i].status)), " "] : [],
  );
  const fields = [
    ["Message", outcome.message && !(mismatch?.index && outcome.message.endsWith(mismatch.message)) && el("pre", {}, outcome.message)],
    ["Output", outcome.output && el("code", {}, outcome.output, outcome.invocation && `, invocation ${outcome.invocation}`)],
    ["Printed", outcome.log && el("pre", { tabindex: 0 }, outcome.log)],
    ["Known", typeof outcome.known === "string" && (outcome.known || "listed with no reason")],
    ["Others", others.length && others],
    ["Label", el("code", {}, item.label)],
  ];
  return el(
    "div",
    { class: "outcome" },
    mismatch?.index && drawNumbers(mismatch),
    el("dl", {}, fields.filter(([, value]) => value).flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])),
    outcome.command && drawCommand(outcome.command),
  );
}

function drawNumbers({ index, expected, actual, bound, failed, total }) {
  const figures = [
    ["Worst element", `[${index.join(", ")}]`],
    ["Expected", expected],
    ["Actual", actual],
    ["Bound", String(Number(bound?.toPrecision(3) ?? Infinity))],
    ["Failing", `${count(failed)} of ${count(total)}`],
  ];
  return el("div", { class: "numbers" }, figures.map(([name, value]) => el("div", {}, el("small", {}, name), el("code", {}, value))));
}

function drawCommand(command) {
  const text = el("pre", {}, command);
  const copy = el("button", {}, "Copy");
  copy.onclick = () => {
    getSelection().selectAllChildren(text);
    // Unlike navigator.clipboard, this works on a CI server's plain http.
    if (document.execCommand("copy")) copy.textContent = "Copied";
  };
  return el("div", { class: "command" }, text, copy);
}

function drawChanges(view) {
  const heading = document.getElementById("baseline");
  if (!heading) return [];
  const kinds = new Map(view.report.kinds.map((kind) => [kind, []]));
  for (const change of view.report.changes) {
    const outcome = change.item.outcomes[change.column];
    if (view.filter.admits(change.item, change.column) && (outcome ? view.filter.wanted(outcome) : !view.state.verdict))
      kinds.get(change.kind).push(change);
  }
  const sections = [...kinds].filter(([, changes]) => changes.length).map(([kind, changes]) =>
    el(
      "section",
      { class: "change" },
      el("h3", {}, kind, " ", el("small", {}, count(changes.length))),
      paged(changes, 5, (change) => drawCase(view, change.item, change.column, { change })),
    ),
  );
  return [heading.content.cloneNode(true), ...sections];
}

// The sets that fail on each runtime, those with a shared cause first.
function drawOverview(view) {
  const sets = new Map();
  view.filter.each((item, column, outcome) => {
    const groups = entry(sets, item.set, Array);
    const group = (groups[column] ??= { column, set: item.set, failing: 0, total: 0, statuses: new Set() });
    group.total++;
    if (!outcome.failing || !view.filter.wanted(outcome)) return;
    group.failing++;
    group.operator ??= item.operators[0];
    group.statuses.add(outcome.status);
  });
  const failing = [...sets.values()].flat().filter((group) => group.failing);
  for (const group of failing)
    group.patterns = patternsOf(view.report, group.set, group.column).filter(({ statuses }) => statuses.some((name) => group.statuses.has(name)));
  const explained = (group) => group.patterns.some((pattern) => !pattern.passing_inside);
  failing.sort((a, b) => explained(b) - explained(a) || b.failing - a.failing);
  const draw = ({ column, set, operator, patterns, failing, total }) => {
    const on = view.report.runtimes[column];
    const link = el("button", { class: "link", onclick: () => view.select({ operator, of: "", on }) }, `${set} on ${on}`);
    return el("section", {}, el("h3", {}, link, " ", el("small", {}, `${count(failing)} of ${count(total)} fail`)), patterns.map(drawPattern));
  };
  return [
    el("h2", {}, "Failing sets"),
    el("p", { class: "muted" }, failing.length ? "" : "None here. ", "Choose a cell for its cases, or an operator for its types."),
    paged(failing, 20, draw),
  ];
}
