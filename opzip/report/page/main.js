// Ties the filters, the views and the panel to the state in the address.

function start(report) {
  const [form, tabs, matrix, overview, selection] = ["filters", "views", "matrix", "overview", "selection"].map((id) =>
    document.getElementById(id),
  );
  const state = readAddress();
  const page = { report, state, select, close, note };
  let opener = null;
  let drawn = null;
  let isTyping = false;

  const fill = (parent, children) => parent.replaceChildren(...children.flat().filter(Boolean));
  const tableState = () => JSON.stringify([...FILTERS, "open"].map((name) => state[name]));

  // The table and the overview stay as they are, scrolled and focused, while cases come and go.
  function draw() {
    if (drawn !== tableState()) {
      for (const control of form.elements) if (control.value !== state[control.name]) control.value = state[control.name];
      page.filter = makeFilter(report, state);
      fill(tabs, [...VIEWS].map(([view, { title }]) => el("button", { "aria-pressed": view === state.view, onclick: () => show(view) }, title)));
      fill(matrix, [(VIEWS.get(state.view) ?? VIEWS.get("")).draw(page)]);
      fill(overview, drawOverview(page));
      drawn = tableState();
    }
    const wasShown = !selection.hidden;
    overview.inert = Boolean(state.on);
    selection.hidden = !state.on;
    fill(selection, state.on ? drawSelection(page) : []);
    selection.scrollTop = 0;
    markSelection(state);
    if (wasShown && !state.on && opener?.isConnected) opener.focus();
  }

  // Records what is already on show, with no step in the history.
  function note(changes) {
    const isCurrent = drawn === tableState();
    writeAddress(Object.assign(state, changes), { isStep: false });
    if (isCurrent) drawn = tableState();
  }

  function go(changes, isStep = true) {
    isTyping = "search" in changes;
    writeAddress(Object.assign(state, changes), { isStep });
    draw();
  }

  function show(view) {
    go({ view });
    tabs.querySelector("[aria-pressed=true]").focus();
  }

  function select(target) {
    opener = document.activeElement;
    go({ ...NO_SELECTION, case: [], ...target });
    selection.focus();
  }

  function close() {
    go({ ...NO_SELECTION, case: [] });
  }

  function load() {
    isTyping = false;
    Object.assign(state, readAddress());
    draw();
    matrix.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  const run = report.cases.filter((item) => item.outcomes.some(Boolean));
  const distinct = (field) => [...new Set(report.cases.map((item) => item[field]))].sort(byName);
  for (const [name, values] of [["type", distinct("type")], ["set", distinct("set")], ["runtime", report.runtimes]])
    for (const value of values) form.elements[name].append(el("option", { value }, value));
  document.getElementById("totals").textContent = `${plural(run.length, "case")} on ${plural(report.runtimes.length, "runtime")}.`;

  form.onsubmit = (event) => event.preventDefault();
  form.oninput = form.onchange = ({ target: { name, value } }) => {
    // A whole search is one step back, not one for each key.
    if (state[name] !== value) go({ [name]: value }, !(name === "search" && isTyping));
  };
  document.onkeydown = (event) => {
    if (event.target === form.elements.search) return;
    if (event.key === "Escape" && state.on) close();
    if (event.key === "/") {
      event.preventDefault();
      form.elements.search.select();
    }
  };
  for (const link of document.querySelectorAll("#outcome a, #baseline a")) link.onclick = () => form.scrollIntoView();
  window.onpopstate = load;
  load();
}

const source = document.getElementById("data");
const parsed = (text) => start(unpack(JSON.parse(text)));
if (source.type === "application/json") parsed(source.textContent);
else inflate(source.textContent).then(parsed);
