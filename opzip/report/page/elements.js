// Every element is made here, from text nodes and never from markup, so that users' text stays text.

function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

const numbers = new Intl.NumberFormat("en");
const count = (number) => numbers.format(number);
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const spelled = (status) => status.replace("_", " ");
const badge = (status) => el("span", { class: `badge ${status}` }, spelled(status));
const breakable = (text, where) => text.split(where).flatMap((part) => [part, el("wbr", {})]);
const byName = new Intl.Collator("en", { numeric: true }).compare;
const muted = (...text) => el("p", { class: "muted" }, ...text);
const heading = (tag, title, note) => el(tag, {}, title, " ", el("small", {}, note));

// Draws the first items, and any up to the last that is `needed`, and more on request.
function paged(items, size, draw, needed = () => false) {
  size = Math.max(size, items.findLastIndex(needed) + 1);
  const list = el("div", {});
  const more = el("button", { class: "more", onclick: () => extend()[0].querySelector("summary, a")?.focus() });
  function extend() {
    const drawn = items.slice(list.children.length, list.children.length + size).map(draw);
    list.append(...drawn);
    more.hidden = list.children.length === items.length;
    more.textContent = `Show more (${count(items.length - list.children.length)} left)`;
    size *= 2;
    return drawn;
  }
  extend();
  return el("div", {}, list, more);
}
