// The cases of the chosen cell, set or group.

const CASES_PER_PAGE = 25;

function drawSelection(page) {
  const { report, state } = page;
  const { operator, of, on } = state;
  const selected = report.runtimes.indexOf(on);
  const seenAs = (item, column, outcome) =>
    column === selected &&
    (!operator || item.operators.includes(operator)) &&
    (!of || item.type === of) &&
    (!state.in || item.set === state.in) &&
    (!state.group || String(outcome.group) === state.group) &&
    (operator ? outcomeFor(page, operator, item, outcome) : outcome);
  const results = wantedResults(page.filter, seenAs).sort((a, b) => b.outcome.fails - a.outcome.fails);
  const sections = worstFirst(groupBy(results, ({ outcome }) => outcome.group ?? `${outcome.status} ${outcome.nowPasses}`).values());
  const first = sections[0]?.[0];
  const opened = !state.case.length && first?.outcome.program && first;
  if (opened) page.note({ case: [caseKey(opened)] });

  const drawSection = (some) =>
    el(
      "section",
      { class: "cases" },
      el("h3", {}, totals(some)),
      some[0].outcome.group !== undefined && drawPattern(report, some),
      drawCases(page, some, sections.length > 2 ? 5 : CASES_PER_PAGE),
    );
  const title = [operator, of, state.in, report.groups[state.group]?.subject].join(" ").trim();
  return [
    el("button", { class: "close", title: "Close (Esc)", onclick: page.close }, "Close"),
    el("h2", {}, title, el("span", { class: "muted" }, " on "), on),
    !results.length && muted("No case here matches the filters."),
    state.change ? [] : drawChanges(page, seenAs),
    paged(sections, 10, drawSection, (some) => some.some(isOpenIn(page))),
  ];
}
