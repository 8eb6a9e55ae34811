// The table of operators by runtimes, whose cells a view draws. An operator's row can open into a row for each type.

// What the left side can show, by the name in the address: a `title`, `draw(page)`, which gives an element,
// and `passesOverGraphs(report, operator)` if cases of several operators are not to count in its row.
const VIEWS = new Map();
const ALL_ROWS = "*";

// The outcome as it bears on one operator, which is not to blame for a neighbour that the delegate left.
function outcomeFor({ report, state }, operator, item, outcome) {
  if (item.operators.length === 1) return outcome;
  if (VIEWS.get(state.view)?.passesOverGraphs?.(report, operator)) return null;
  return outcome.left && !outcome.left.includes(operator) ? outcome.ofTheTaken : outcome;
}

function tally(page) {
  const { filter } = page;
  const operators = new Map();
  const newRow = () => ({ cells: [], types: new Map(), fails: 0, failing: 0, wanted: 0 });
  const newCell = () => ({ counts: {}, total: 0, wanted: 0, fails: 0, failing: 0, nowPasses: 0, changed: 0 });
  const add = (row, column, outcome, wanted, changed) => {
    const cell = (row.cells[column] ??= newCell());
    cell.total++;
    if (!wanted) return;
    cell.counts[outcome.status] = (cell.counts[outcome.status] ?? 0) + 1;
    cell.nowPasses += outcome.nowPasses;
    cell.changed += changed;
    for (const sums of [cell, row]) {
      sums.wanted++;
      sums.fails += outcome.fails;
      sums.failing += outcome.failing;
    }
  };
  filter.each((item, column, own) => {
    const changed = Boolean(item.changes?.[column]);
    for (const operator of item.operators) {
      const outcome = outcomeFor(page, operator, item, own);
      if (!outcome) continue;
      const wanted = filter.wanted(item, column, outcome);
      const row = entry(operators, operator, newRow);
      add(row, column, outcome, wanted, changed);
      add(entry(row.types, item.type, newRow), column, outcome, wanted, changed);
    }
  });
  return operators;
}

// An operator that the search names comes first, whatever the order.
function sortedRows(page) {
  const { state } = page;
  const words = searchWords(state);
  const patterns = words.map(wordPattern);
  const named = (name) => 2 * words.includes(name.toLowerCase()) + patterns.some((word) => word.test(name.toLowerCase()));
  const worse = (a, b) => (state.order ? 0 : b.fails - a.fails || b.failing - a.failing);
  const rows = [...tally(page)].filter(([, row]) => row.wanted);
  return rows.sort(([a, first], [b, second]) => named(b) - named(a) || worse(first, second) || byName(a, b));
}

const typesOf = (row) => [...row.types].filter(([, type]) => type.wanted).sort(([a], [b]) => byName(a, b));
const cellKey = ({ operator, of, on }) => JSON.stringify([operator, of, on]);
const operatorName = (operator) => breakable(operator, /(?<=_)/);

// A button that selects the cases of `target`, and says their verdicts in words.
function cellButton(page, cell, target, className, ...children) {
  const present = page.report.statuses.filter((status) => cell.counts[status]);
  const title = present.map((status) => `${count(cell.counts[status])} ${spelled(status)}`).join(", ");
  const label = `${[target.operator, target.of].join(" ").trim()} on ${target.on}: ${title}`;
  const attributes = { class: className, title, tabindex: -1, "data-key": cellKey(target), "aria-label": label };
  return el("button", { ...attributes, onclick: () => page.select(target) }, ...children);
}

function drawTable(page, rows, drawRow, corner) {
  if (!rows.length) return el("p", { class: "empty" }, "No case matches. Clear the search or a filter.");
  const names = page.filter.columns.map((i) => el("th", { scope: "col" }, page.report.runtimes[i]));
  const operators = plural(rows.filter(([operator]) => operator !== NO_OPERATOR).length, "operator");
  const table = el(
    "table",
    { "aria-label": "Operators by runtime", style: `--columns:${names.length}`, onkeydown: moveFocus },
    el("thead", {}, el("tr", {}, el("th", { scope: "col" }, el("span", {}, operators), " ", corner), names)),
    rows.map(([operator, row]) => drawRow(operator, row)),
  );
  // The rows are one stop for Tab, and the arrow keys move within them.
  table.querySelector("tbody button").tabIndex = 0;
  table.addEventListener("focusin", ({ target }) => {
    if (!target.closest("tbody")) return;
    for (const button of table.querySelectorAll("[tabindex='0']")) button.tabIndex = -1;
    target.tabIndex = 0;
  });
  return table;
}

function markSelection(state) {
  const key = cellKey(state);
  for (const button of document.querySelectorAll("[data-key]")) {
    if (button.dataset.key === key) button.setAttribute("aria-current", "true");
    else button.removeAttribute("aria-current");
  }
}

function moveFocus(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const { rows } = event.currentTarget;
  const beside = [event.target.previousElementSibling, null, event.target.nextElementSibling][step[1] + 1];
  if (beside?.matches("button")) return beside.focus();
  let cell = event.target.closest("td, th");
  while ((cell = rows[cell.parentElement.rowIndex + step[0]]?.cells[cell.cellIndex + step[1]])) {
    const button = cell.querySelector("button");
    if (button) return button.focus();
  }
}
