// Ties the filters, the matrix and the panel together. The address keeps the state, so that a view can be linked to.

function start(report) {
  const [form, matrix, panel] = ["filters", "matrix", "panel"].map((id) => document.getElementById(id));
  const controls = [...form.elements];
  const state = {};
  const view = { report, state, opened: new Set(), select, close };

  function drawAll() {
    view.filter = makeFilter(report, state);
    matrix.replaceChildren(drawMatrix(view));
    drawDetails();
  }

  function drawDetails() {
    markSelection(view);
    panel.replaceChildren(...drawPanel(view));
    panel.scrollTop = 0;
  }

  function save(changes) {
    Object.assign(state, changes);
    history.replaceState(null, "", `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`);
  }

  function load() {
    const saved = new URLSearchParams(location.hash.slice(1));
    for (const name of ["operator", "of", "on"]) state[name] = saved.get(name) ?? "";
    for (const control of controls) {
      control.value = saved.get(control.name) ?? "";
      state[control.name] = control.value;
    }
    view.opened.add(state.operator);
    drawAll();
    matrix.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  function select(target) {
    save(target);
    drawDetails();
    panel.focus();
  }

  function close() {
    matrix.querySelector("[aria-current]")?.focus();
    save({ operator: "", of: "", on: "" });
    drawDetails();
  }

  const run = report.cases.filter((item) => item.outcomes.some(Boolean));
  const distinct = (field) => [...new Set(report.cases.map((item) => item[field]))].sort(byName);
  for (const [name, values] of [["type", distinct("type")], ["set", distinct("set")], ["runtime", report.runtimes]])
    for (const value of values) form.elements[name].append(el("option", { value }, value));
  document.getElementById("totals").textContent = `${plural(run.length, "case")} on ${plural(report.runtimes.length, "runtime")}.`;

  form.onsubmit = (event) => event.preventDefault();
  form.oninput = form.onchange = ({ target }) => {
    if (state[target.name] === target.value) return;
    save({ [target.name]: target.value });
    drawAll();
  };
  document.onkeydown = (event) => {
    if (event.target === form.elements.search) return;
    if (event.key === "Escape" && state.operator) close();
    if (event.key === "/") {
      event.preventDefault();
      form.elements.search.select();
    }
  };
  window.onhashchange = load;
  load();
}

const source = document.getElementById("data");
const parsed = (text) => start(unpack(JSON.parse(text)));
if (source.type === "application/json") parsed(source.textContent);
else inflate(source.textContent).then(parsed);
