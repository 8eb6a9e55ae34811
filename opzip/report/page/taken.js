// The view of what each runtime takes and leaves: a cell lists an operator's types.

function drawTakenCell(page, operator, row, column) {
  const lists = { takes: [], "in part": [], leaves: [] };
  for (const [type, { cells }] of typesOf(row)) {
    const cell = cells[column];
    if (!cell?.wanted) continue;
    const left = (cell.counts.unsupported ?? 0) + (cell.counts.not_delegated ?? 0);
    const [list, tone] = !left ? ["takes", "passing"] : left < cell.wanted ? ["in part", "known"] : ["leaves", "absent"];
    const share = list === "in part" && ` ${count(cell.wanted - left)}/${count(cell.wanted)}`;
    const target = { operator, of: type, on: page.report.runtimes[column] };
    lists[list].push(cellButton(page, cell, target, `chip ${tone}`, type, share, cell.failing && el("b", { class: "failing" }, " ✗")));
  }
  const parts = Object.entries(lists).flatMap(([name, chips]) => (chips.length ? [el("small", {}, name), ...chips] : []));
  return el("td", { class: "chips" }, parts.length ? parts : "–");
}

function drawTaken(page) {
  const drawRow = (operator, row) => {
    const cells = page.filter.columns.map((column) => drawTakenCell(page, operator, row, column));
    return el("tbody", {}, el("tr", {}, el("th", { scope: "row" }, operatorName(operator)), cells));
  };
  const key = "A runtime leaves a case that is unsupported or not delegated. ✗ marks a type in which a case that it took fails.";
  return el("div", { class: "taken" }, muted(key), drawTable(page, sortedRows(page), drawRow));
}

// A graph's refusal and its type can be those of any of its operators.
const passesOverGraphs = (report, operator) => report.testedAlone.has(operator);

VIEWS.set("taken", { title: "Takes and leaves", draw: drawTaken, passesOverGraphs });
