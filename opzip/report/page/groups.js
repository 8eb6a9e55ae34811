// Results in the groups that patterns.py found.

const failsTheRun = (results) => results.some(({ outcome }) => outcome.fails);
const hasFailure = (results) => results.some(({ outcome }) => outcome.failing || outcome.nowPasses);

// Lists of results: those that fail the run, then known failures, then the rest, and the largest first among each.
function worstFirst(lists) {
  const rank = (results) => 4 * failsTheRun(results) + 2 * hasFailure(results) + (results[0].outcome.group !== undefined);
  const ranked = [...lists].map((results) => [rank(results), results]);
  return ranked.sort(([a, first], [b, second]) => b - a || second.length - first.length).map(([, results]) => results);
}

function totals(results) {
  const counts = [...groupBy(results, ({ outcome }) => outcome.status)].map(([name, some]) => `${count(some.length)} ${spelled(name)}`);
  const known = results.filter(({ outcome }) => VERDICTS.known(outcome)).length;
  return counts.join(", ") + (known ? `; ${known === results.length ? "all" : count(known)} known` : "");
}

function drawPattern(report, results) {
  const { text, status, size, passing } = report.groups[results[0].outcome.group];
  const tone = failsTheRun(results) ? "failing" : hasFailure(results) ? "known" : status;
  const evidence = passing && ` Passing: ${passing[0] ? count(passing[0]) : "none"} with these values, ${count(passing[1])} with others.`;
  return el("p", { class: `pattern ${tone}` }, el("b", {}, text), el("small", {}, `${plural(size, "case")}.`, evidence));
}
