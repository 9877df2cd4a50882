// One module's faceplate: its PV against setpoint and limits, its mode, and every other tag that it has.

import { $, choices, html, output, setText } from "../core/dom.js";
import { brief, moduleOf, sentence, typedNumber } from "../core/format.js";
import { request } from "../core/link.js";
import { plant } from "../core/plant.js";

const FIRST = ["SP", "OP"];
const dialog = $("#faceplate");
let updates = [];

$("header button", dialog).onclick = () => dialog.close();
addEventListener("keydown", ({ key }) => key === "Escape" && !$(":modal") && dialog.close());
plant.on("table", () => dialog.close());
plant.on("change", () => dialog.open && updates.forEach((update) => update()));

export function openFaceplate(module) {
  const named = (item) => `${module}.${item}`;
  const all = Object.keys(plant.table.tags).filter((name) => moduleOf(name) === module);
  const first = FIRST.map(named).filter((name) => plant.has(name));
  const others = all.filter((name) => ![...first, named("PV"), named("MODE")].includes(name));
  updates = [];
  setText($("h2", dialog), module);
  const measures = plant.has(named("PV"));
  setText($("header span", dialog), plant.table.tags[measures ? named("PV") : all[0]].description);
  setText($(".problem", dialog), "");
  $(".body", dialog).replaceChildren(
    html(
      "div",
      {},
      measures && [reading(named("PV")), gauge(named("PV"), named("SP"))],
      plant.has(named("MODE")) && modes(named("MODE")),
      first.map(row),
      others.length > 0 && html("details", {}, html("summary", {}, "Tuning and details"), others.map(row)),
    ),
  );
  dialog.close(); // so that showing it moves the focus here, and closing it moves that back
  dialog.show();
  updates.forEach((update) => update());
}

async function send(tag, value) {
  try {
    await request("write", { tag, value });
    setText($(".problem", dialog), "");
    return true;
  } catch (error) {
    setText($(".problem", dialog), error.message);
    return false;
  }
}

function reading(name) {
  const [value, quality] = [output(), html("small")];
  updates.push(() => {
    setText(value, plant.shown(name));
    value.dataset.quality = plant.quality(name);
    setText(quality, ["good", "unknown"].includes(plant.quality(name)) ? "" : plant.readings[name][1]);
  });
  return html("p", { class: "reading" }, value, html("span", {}, plant.table.tags[name].unit), quality);
}

// The scale spans what matters to the operator, and not the transmitter's whole range.
function gauge(pv, sp) {
  const { trips } = plant.table.tags[pv];
  const { low: lowest, high: highest } = plant.table.tags[pv];
  const settable = plant.has(sp) ? [plant.table.tags[sp].low, plant.table.tags[sp].high] : [lowest, highest];
  const marks = [...settable, ...plant.limits(pv), ...trips];
  const [low, high] = [Math.min(...marks), Math.max(...marks)];
  const place = (element, value) => {
    element.hidden = value === null;
    element.style.left = `${100 * Math.min(1, Math.max(0, (value - low) / (high - low)))}%`;
    return element;
  };
  const limit = (value, kind) => place(html("i", { class: kind, title: `${sentence(kind)} at ${brief(value)}` }), value);
  const [pointer, target] = [html("b", { class: "pointer" }), html("b", { class: "target" })];
  updates.push(() => [place(pointer, plant.value(pv)), place(target, plant.value(sp))]);
  const limits = plant.limits(pv).map((value) => limit(value, "alarm"));
  const track = html("div", { class: "track" }, limits, trips.map((value) => limit(value, "trip")), target, pointer);
  return html("div", { class: "gauge" }, track, html("span", {}, brief(low)), html("span", {}, brief(high)));
}

function modes(name) {
  const group = html("div", { class: "choices wide", role: "group", "aria-label": "Mode" });
  const states = plant.table.tags[name].states.map((state, number) => [number, state]);
  const mark = choices(group, states, (number) => send(name, number));
  updates.push(() => mark(plant.value(name), plant.mayWrite(name)));
  return group;
}

// The value in force stays in view beside what is being typed.
function row(name) {
  const tag = plant.table.tags[name];
  const value = output();
  const input = html("input", { inputmode: "decimal", autocomplete: "off", "aria-label": `New ${name}` });
  const button = html("button", {}, "Set");
  const range = `${brief(tag.low)} to ${brief(tag.high)}`;
  const onsubmit = async (event) => {
    event.preventDefault();
    const number = typedNumber(input.value);
    if (number === null) setText($(".problem", dialog), `${name} takes a number from ${range}, with no unit.`);
    else if (await send(name, number)) input.value = "";
  };
  updates.push(() => {
    const exact = tag.writable && !FIRST.includes(name.split(".")[1]) && typeof plant.value(name) === "number";
    setText(value, exact ? brief(plant.value(name)) : plant.shown(name));
    value.dataset.quality = plant.quality(name);
    const mode = plant.has(`${moduleOf(name)}.MODE`) ? plant.shown(`${moduleOf(name)}.MODE`) : null;
    const locked = name.endsWith(".OP") ? mode && mode !== "MAN" : name.endsWith(".SP") && mode === "CAS";
    input.disabled = button.disabled = !plant.mayWrite(name) || !!locked;
    input.placeholder = locked ? `locked in ${mode}` : range;
  });
  const label = html("abbr", { title: tag.description }, name.split(".")[1]);
  const entry = tag.writable ? [input, button] : [];
  return html("form", { class: "entry", onsubmit }, label, html("span", {}, value, html("small", {}, tag.unit)), entry);
}
