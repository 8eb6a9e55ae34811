// What stands beside the table until cases are chosen: changes, failures by cause and by set, and unexpected passes.

function drawChanges(page, seenAs, options) {
  const filter = makeFilter(page.report, { ...page.state, change: page.state.change || "changed" });
  const kinds = groupBy(wantedResults(filter, seenAs), ({ item, column }) => item.changes[column].kind);
  return page.report.kinds
    .filter((kind) => kinds.has(kind))
    .map((kind) => [kind, kinds.get(kind)])
    .map(([kind, results]) => el("section", { class: "change" }, heading("h3", kind, count(results.length)), drawCases(page, results, 5, options)));
}

function drawLink(page, text, target) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    page.select(target);
  };
  return el("a", { class: "link", href: addressOf({ ...page.state, ...NO_SELECTION, case: [], ...target }), onclick }, text);
}

function drawOverview(page) {
  const { report, filter } = page;
  // Refusals are many, so they are left out unless they fail the run or a filter asks for them.
  const isNews = (outcome) => outcome.fails || outcome.failing || outcome.nowPasses || (filter.picks && outcome.group !== undefined);
  const results = wantedResults(filter, (item, column, outcome) => isNews(outcome) && outcome);
  const passes = results.filter(({ outcome }) => outcome.nowPasses);
  const failures = results.filter(({ outcome }) => outcome.group !== undefined);
  const changes = drawChanges(page, undefined, { withRuntime: true });

  const drawGroup = (some) => {
    const [{ column, outcome }] = some;
    const on = report.runtimes[column];
    const link = drawLink(page, `${report.groups[outcome.group].subject} on ${on}`, { on, group: String(outcome.group) });
    return el("section", { class: "group" }, heading("h3", link, totals(some)), drawPattern(report, some));
  };
  const drawSet = (some) => {
    const [{ column, item }] = some;
    const on = report.runtimes[column];
    return el("p", { class: "set" }, drawLink(page, `${item.set} on ${on}`, { on, in: item.set }), " ", el("small", {}, totals(some)));
  };
  const groups = worstFirst(groupBy(failures, ({ outcome }) => outcome.group).values());
  const sets = worstFirst(groupBy(failures, ({ item, column }) => `${column} ${item.set}`).values());
  return [
    changes.length && [el("h2", {}, "Against the baseline"), ...changes],
    heading("h2", "Failures by cause", plural(groups.length, "group")),
    muted(groups.length ? "" : "None here. ", "Choose a cell for its cases, or an operator for its types."),
    paged(groups, 10, drawGroup),
    sets.length && [heading("h2", "Failing sets", count(sets.length)), paged(sets, 10, drawSet)],
    passes.length && [heading("h2", "Unexpected passes", count(passes.length)), drawCases(page, passes, 5, { withRuntime: true })],
  ];
}
