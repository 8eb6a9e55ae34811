// The table of operators by runtimes. An operator's row opens into a row for each type.

function tally(filter) {
  const operators = new Map();
  const newRow = () => ({ cells: [], types: new Map(), failing: 0, wanted: 0 });
  const add = (row, column, outcome, wanted) => {
    const cell = (row.cells[column] ??= { counts: {}, total: 0, failing: 0, known: 0, wanted: 0 });
    cell.counts[outcome.status] = (cell.counts[outcome.status] ?? 0) + 1;
    cell.total++;
    cell.failing += outcome.failing;
    cell.known += outcome.failing && outcome.known !== null;
    cell.wanted += wanted;
    row.failing += outcome.failing;
    row.wanted += wanted;
  };
  filter.each((item, column, outcome) => {
    const wanted = filter.wanted(outcome);
    for (const operator of item.operators) {
      const row = entry(operators, operator, newRow);
      add(row, column, outcome, wanted);
      add(entry(row.types, item.type, newRow), column, outcome, wanted);
    }
  });
  return operators;
}

// A cell's tone, and its words, which say the same without colour.
function headline({ counts, total, failing, known }, statuses) {
  const present = statuses.filter((status) => counts[status]);
  const rest = `of ${count(total)}`;
  if (failing && failing === known) return ["known", `${count(known)} known`, rest];
  if (failing) return ["failing", `${count(failing)} ${failing === 1 ? "fails" : "fail"}`, rest];
  if (counts.pass === total) return ["passing", `✓ ${count(total)}`, ""];
  if (counts.pass) return ["partial", `${count(counts.pass)} pass`, rest];
  if (counts.compiled) return ["compiled", `${count(counts.compiled)} compiled`, rest];
  return ["absent", spelled(present[0]), ""];
}

function drawCell(view, cell, target) {
  if (!cell) return el("td", { class: "muted", title: "not run" }, "–");
  const { statuses } = view.report;
  const present = statuses.filter((status) => cell.counts[status]);
  const [tone, words, rest] = headline(cell, statuses);
  const detail = present.map((status) => `${count(cell.counts[status])} ${spelled(status)}`).join(", ");
  const button = el(
    "button",
    {
      class: `cell ${tone}${cell.wanted ? "" : " faded"}`,
      title: detail,
      tabindex: -1,
      "data-key": cellKey(target),
      "aria-label": `${[target.operator, target.of].join(" ").trim()} on ${target.on}: ${detail}`,
      onclick: () => view.select(target),
    },
    el("span", {}, el("b", {}, words), " ", el("small", {}, rest)),
    present.length > 1 &&
      el("span", { class: "bar" }, present.map((name) => el("i", { class: name, style: `flex-grow:${cell.counts[name]}` }))),
  );
  return el("td", {}, button);
}

const cellKey = ({ operator, of, on }) => JSON.stringify([operator, of, on]);

function drawOperator(view, operator, row) {
  const cells = (of, source) =>
    view.filter.columns.map((i) => drawCell(view, source.cells[i], { operator, of, on: view.report.runtimes[i] }));
  const onclick = () => open(!view.opened.has(operator));
  const toggle = el("button", { class: "toggle", tabindex: -1, onclick }, breakable(operator, /(?<=_)/));
  const body = el("tbody", {}, el("tr", {}, el("th", { scope: "row" }, toggle), cells("", row)));
  function open(opened) {
    view.opened[opened ? "add" : "delete"](operator);
    toggle.setAttribute("aria-expanded", opened);
    while (body.rows.length > 1) body.deleteRow(1);
    for (const type of opened ? [...row.types.keys()].sort(byName) : []) {
      const typeRow = row.types.get(type);
      if (typeRow.wanted) body.append(el("tr", { class: "type" }, el("th", { scope: "row" }, type), cells(type, typeRow)));
    }
    if (body.isConnected) markSelection(view);
  }
  open(view.opened.has(operator));
  return body;
}

function drawMatrix(view) {
  const rows = [...tally(view.filter)].filter(([, row]) => row.wanted);
  if (!rows.length) return el("p", { class: "empty" }, "No case matches. Clear the search or a filter.");
  rows.sort(([a, first], [b, second]) => (view.state.order ? 0 : second.failing - first.failing) || byName(a, b));
  const names = view.filter.columns.map((i) => el("th", { scope: "col" }, view.report.runtimes[i]));
  const table = el(
    "table",
    { "aria-label": "Operators by runtime", style: `--columns:${names.length}`, onkeydown: moveFocus },
    el("thead", {}, el("tr", {}, el("th", { scope: "col" }, plural(rows.length, "operator")), names)),
    rows.map(([operator, row]) => drawOperator(view, operator, row)),
  );
  // The table is one stop for Tab, and the arrow keys move within it.
  table.querySelector("button").tabIndex = 0;
  table.addEventListener("focusin", ({ target }) => {
    for (const button of table.querySelectorAll("[tabindex='0']")) button.tabIndex = -1;
    target.tabIndex = 0;
  });
  return table;
}

function markSelection(view) {
  const key = cellKey(view.state);
  for (const cell of document.querySelectorAll(".cell")) cell.ariaCurrent = cell.dataset.key === key ? "true" : null;
}

function moveFocus(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const { rows } = event.currentTarget;
  let cell = event.target.closest("td, th");
  while ((cell = rows[cell.parentElement.rowIndex + step[0]]?.cells[cell.cellIndex + step[1]])) {
    const button = cell.querySelector("button");
    if (button) return button.focus();
  }
}
