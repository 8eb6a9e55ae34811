// The address holds the whole state, so that a link, a reload and Back all give the same view.

const FILTERS = ["search", "verdict", "change", "type", "set", "runtime", "order", "view"];
// The cases on show: those on a runtime, of an operator and a type, in a set, or in a group.
const NO_SELECTION = { on: "", operator: "", of: "", in: "", group: "" };
const LISTS = ["open", "case"]; // the opened rows and cases

function readAddress() {
  const saved = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([
    ...[...FILTERS, ...Object.keys(NO_SELECTION)].map((name) => [name, saved.get(name) ?? ""]),
    ...LISTS.map((name) => [name, saved.getAll(name)]),
  ]);
}

function addressOf(state) {
  const pairs = Object.entries(state).flatMap(([name, value]) => [value].flat().map((item) => [name, item]));
  return `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

function writeAddress(state, { isStep }) {
  const address = addressOf(state);
  if (address !== addressOf(readAddress())) history[isStep ? "pushState" : "replaceState"](null, "", address);
}

const toggled = (list, item, isIn) => [...list.filter((other) => other !== item), ...(isIn ? [item] : [])];
