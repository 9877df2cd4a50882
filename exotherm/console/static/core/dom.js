// Building the page. Strings become text nodes, never markup, whoever wrote them.

export const $ = (selector, within = document) => within.querySelector(selector);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Left to itself an <output> is a live region, and a screen reader would call out every scan.
export const output = () => html("output", { "aria-live": "off" });

export const option = (value, label = value) => html("option", { value }, label);

// Rewriting the same text would drop the user's selection.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// The first line of a text is its point. The rest, which is the evidence, lies one click below.
export function setFolded(container, text) {
  const [point, ...evidence] = text.split("\n");
  setText($("p", container), point);
  setText($("details p", container), evidence.join("\n"));
  $("details", container).hidden = !evidence.length;
}

// Puts a list's rows in order, moving as few as it can, so that the focus and whatever is open stay so.
export function arrange(list, rows) {
  const wanted = new Set(rows);
  [...list.children].filter((row) => !wanted.has(row)).forEach((row) => row.remove());
  rows.forEach((row, place) => list.children[place] === row || list.insertBefore(row, list.children[place]));
}

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// A row of buttons of which one is pressed. The caller says which, once the plant agrees.
export function choices(container, options, choose) {
  const button = ([value, label]) => html("button", { type: "button", onclick: () => choose(value) }, label);
  const buttons = options.map(button);
  container.replaceChildren(...buttons);
  return (current, enabled = true) =>
    buttons.forEach((button, index) => {
      button.setAttribute("aria-pressed", options[index][0] === current);
      button.disabled = !enabled;
    });
}

export function tabs(container, shown = () => {}) {
  const buttons = [...container.querySelectorAll("[role=tab]")];
  for (const chosen of buttons) {
    chosen.addEventListener("click", () => {
      for (const button of buttons) {
        button.setAttribute("aria-selected", button === chosen);
        document.getElementById(button.getAttribute("aria-controls")).hidden = button !== chosen;
      }
      shown(chosen.getAttribute("aria-controls"));
    });
  }
}

let toastTimer;

export function toast(text) {
  const element = $("#toast");
  element.textContent = text;
  element.hidden = false;
  element.onclick = () => (element.hidden = true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(element.onclick, 10_000);
}

export function confirmed(question, detail, verb) {
  const dialog = $("#confirm");
  $("h2", dialog).textContent = question;
  $("p", dialog).textContent = detail;
  $("[value=yes]", dialog).textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
