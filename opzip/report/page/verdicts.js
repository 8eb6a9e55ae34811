// The view of verdicts: a cell counts an operator's cases on a runtime.

// A cell's tone, and its words, which say the same without colour.
function headline({ counts, total, wanted, fails, failing, nowPasses }, present, picks) {
  const rest = `of ${count(total)}`;
  const passes = counts.pass ?? 0;
  const tones = { failing: fails, known: nowPasses || failing, passing: passes === wanted, compiled: counts.compiled, partial: passes || counts.delegated };
  const tone = Object.keys(tones).find((name) => tones[name]) ?? "absent";
  if (picks) return [tone, count(wanted), rest];
  if (fails) return [tone, `${count(fails)} ${fails === 1 ? "fails" : "fail"}`, rest];
  if (failing) return [tone, `${count(failing)} known`, rest];
  if (nowPasses) return [tone, `${count(nowPasses)} now ${nowPasses === 1 ? "passes" : "pass"}`, rest];
  if (passes === total) return [tone, `✓ ${count(total)}`, ""];
  // Not every runtime computes a model that it takes only in part, so these are no passes.
  if (counts.delegated) return [tone, `${count(passes + (counts.compiled ?? 0) + counts.delegated)} taken`, rest];
  if (counts.compiled) return [tone, `${count(counts.compiled)} compiled`, rest];
  return passes ? [tone, `${count(passes)} pass`, rest] : [tone, spelled(present[0]), present.length > 1 ? "and others" : ""];
}

function drawVerdictCell(page, cell, target) {
  if (!cell?.wanted) return el("td", { class: "muted", title: cell ? "none matches" : "not run" }, cell ? "0" : "–");
  const present = page.report.statuses.filter((status) => cell.counts[status]);
  const [tone, words, rest] = headline(cell, present, page.filter.picks);
  const parts = [
    el("span", {}, el("b", {}, words), " ", el("small", {}, rest)),
    cell.changed && !page.state.change && el("small", { class: "changed" }, ` ${count(cell.changed)} changed`),
    present.length > 1 &&
      el("span", { class: "bar" }, present.map((name) => el("i", { class: name, style: `flex-grow:${cell.counts[name]}` }))),
  ];
  return el("td", {}, cellButton(page, cell, target, `cell ${tone}`, parts));
}

function drawVerdicts(page) {
  const { state, report, filter } = page;
  const rows = sortedRows(page);
  const openRows = () => (state.open.includes(ALL_ROWS) ? rows.map(([operator]) => operator) : state.open);
  const redraws = [];
  const openAll = el("button", { id: "open-all", onclick: () => setOpen(state.open.includes(ALL_ROWS) ? [] : [ALL_ROWS]) });

  function setOpen(open) {
    page.note({ open });
    openAll.textContent = open.includes(ALL_ROWS) ? "Close all" : "Open all";
    for (const redraw of redraws) redraw();
    markSelection(state);
  }

  function drawRow(operator, row) {
    const cells = (of, source) => filter.columns.map((i) => drawVerdictCell(page, source.cells[i], { operator, of, on: report.runtimes[i] }));
    const isOpen = () => state.open.includes(ALL_ROWS) || state.open.includes(operator);
    const onclick = () => setOpen(toggled(openRows(), operator, !isOpen()));
    const toggle = el("button", { class: "toggle", tabindex: -1, onclick }, operatorName(operator));
    const body = el("tbody", {}, el("tr", {}, el("th", { scope: "row" }, toggle), cells("", row)));
    redraws.push(() => {
      if (toggle.getAttribute("aria-expanded") === String(isOpen())) return;
      toggle.setAttribute("aria-expanded", isOpen());
      while (body.rows.length > 1) body.deleteRow(1);
      for (const [type, typeRow] of isOpen() ? typesOf(row) : [])
        body.append(el("tr", { class: "type" }, el("th", { scope: "row" }, type), cells(type, typeRow)));
    });
    return body;
  }

  const table = drawTable(page, rows, drawRow, openAll);
  setOpen(state.open);
  return table;
}

VIEWS.set("", { title: "Verdicts", draw: drawVerdicts });
