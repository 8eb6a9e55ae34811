// One result: a line that opens into its numbers, its messages and the command that reruns it.

const caseKey = ({ item, column }) => `${item.id}.${column}`;
const isOpenIn = (page) => (result) => page.state.case.includes(caseKey(result));

function drawCases(page, results, size, options = {}) {
  return paged(results, size, (result) => drawCase(page, result, options), isOpenIn(page));
}

function drawCase(page, result, { withRuntime }) {
  const { item, column, outcome } = result;
  const before = item.changes?.[column]?.before;
  const name = item.label.slice(item.label.split("=")[0].lastIndexOf("/") + 1);
  const summary = el(
    "summary",
    {},
    el(
      "span",
      { class: "verdicts" },
      withRuntime && el("b", {}, page.report.runtimes[column]),
      before && [badge(before), "→"],
      badge(outcome.status),
      remarks(result).map((text) => el("small", {}, text)),
    ),
    " ",
    el("code", {}, breakable(name, /(?<=,)(?=\w+=)/)),
  );
  const details = el("details", { class: "case" }, summary);
  const fill = () => details.children.length === 1 && details.append(drawOutcome(page.report, result));
  details.ontoggle = fill;
  summary.onclick = () => page.note({ case: toggled(page.state.case, caseKey(result), !details.open) });
  if (isOpenIn(page)(result)) {
    fill();
    details.open = true;
  }
  return details;
}

function remarks({ item, column, outcome }) {
  return [
    outcome.known !== null && (outcome.nowPasses ? "unexpected" : "known"),
    item.changes?.[column]?.kind === "added" && "added",
    outcome.status === "delegated" && `without ${outcome.left.join(", ")}`,
    outcome.failsAlone === "" && "no operator fails alone",
  ].filter(Boolean);
}

function drawOutcome(report, { item, column, outcome }) {
  const { mismatch } = outcome;
  const others = report.runtimes.flatMap((runtime, i) =>
    i !== column && item.outcomes[i] ? [el("span", { class: "other" }, runtime, " ", badge(item.outcomes[i].status)), " "] : [],
  );
  const fields = [
    ["Message", outcome.message && !(mismatch?.index && outcome.message.endsWith(mismatch.message)) && el("pre", {}, outcome.message)],
    ["Output", outcome.output && el("code", {}, outcome.output, outcome.invocation && `, invocation ${outcome.invocation}`)],
    ["Printed", outcome.log && el("pre", { tabindex: 0 }, outcome.log)],
    ["Known", outcome.known !== null && (outcome.known || "listed with no reason")],
    ["Others", others.length && others],
    ["Label", el("code", {}, item.label)],
    ["Id", el("code", {}, item.id)],
  ];
  return el(
    "div",
    { class: "outcome" },
    mismatch?.index && drawNumbers(mismatch),
    el("dl", {}, fields.filter(([, value]) => value).flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])),
    outcome.program && drawCommand(outcome.program + item.id),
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
