// One module's faceplate: a loop's PV against its setpoint and limits, a device's state, or a sequence's steps.
// Under that are its mode or command, and every other tag that it has.

import { $, choices, html, output, setText } from "../core/dom.js";
import { brief, moduleOf, sentence, typedNumber } from "../core/format.js";
import { request } from "../core/link.js";
import { plant } from "../core/plant.js";
import { deviceClass, deviceState, isDevice } from "../logic/devices.js";
import { sequenceBody } from "../logic/sequence.js";

const FIRST = ["SP", "OP"];
const dialog = $("#faceplate");
let updates = [];

$("header button", dialog).onclick = () => dialog.close();
addEventListener("keydown", ({ key }) => key === "Escape" && !$(":modal") && dialog.close());
plant.on("table", () => dialog.close());
plant.on("change", () => dialog.open && updates.forEach((update) => update()));

export function openFaceplate(module) {
  const { units, logic } = plant.table;
  const sequence = logic.sequences.find(({ name }) => name === module);
  updates = [];
  setText($("h2", dialog), module);
  setText($("header span", dialog), units.find(({ modules }) => Object.hasOwn(modules, module))?.modules[module] ?? module);
  setText($(".problem", dialog), "");
  $(".body", dialog).replaceChildren(html("div", {}, sequence ? sequenceBody(sequence, updates) : body(module)));
  dialog.close(); // so that showing it moves the focus here, and closing it moves that back
  dialog.show();
  updates.forEach((update) => update());
}

function body(module) {
  const named = (items) => items.map((item) => `${module}.${item}`).filter((name) => plant.has(name));
  const [[pv], [sp], commands, first] = [["PV"], ["SP"], ["MODE", "CMD"], FIRST].map(named);
  const all = Object.keys(plant.table.tags).filter((name) => moduleOf(name) === module);
  const others = all.filter((name) => ![pv, ...commands, ...first].includes(name)).map(row);
  if (isDevice(module)) return [device(module), commands.map(modes), others];
  const members = plant.table.logic.transmitters[module]?.filter((member) => member !== module) ?? [];
  return [
    members.map((member) => [html("h3", {}, member), reading(`${member}.PV`), row(`${member}.mA`)]),
    pv && [reading(pv), gauge(pv, sp)],
    commands.map(modes),
    first.map(row),
    others.length > 0 && html("details", {}, html("summary", {}, sp ? "Tuning and details" : "Details"), others),
  ];
}

function device(name) {
  const state = html("p");
  updates.push(() => {
    const now = deviceState(name);
    const notes = [now.fault && "with a fault", now.tripped && plant.has(`${name}.Tripped`) && "held by a trip"];
    setText(state, [sentence(now.words), ...notes].filter(Boolean).join(", "));
    state.className = `summary ${deviceClass(now)}`;
  });
  const { permissive } = plant.table.logic.devices.find((each) => each.name === name);
  return [state, permissive && html("small", {}, `Permissive: ${permissive}`)];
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
  const settable = sp ? [plant.table.tags[sp].low, plant.table.tags[sp].high] : [lowest, highest];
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
  const group = html("div", { class: "choices wide", role: "group", "aria-label": name.endsWith(".MODE") ? "Mode" : "Command" });
  const states = plant.table.tags[name].states.map((state, number) => [number, sentence(state)]);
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
