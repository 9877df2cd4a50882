// The process drawing of one area of the plant, and under it that area's calculated figures.

import { $, choices, html, output, setText, svg } from "../core/dom.js";
import { moduleOf, priority, spaced } from "../core/format.js";
import { plant } from "../core/plant.js";
import { deviceState } from "../logic/devices.js";
import { sequenceInWords } from "../logic/sequence.js";
import { DISCRETE } from "./discrete.js";
import { EQUIPMENT } from "./equipment.js";
import { instrument } from "./instrument.js";
import { layOut } from "./layout.js";
import { path, showValue } from "./parts.js";
import { openFaceplate } from "../panels/faceplate.js";

const SYMBOLS = { ...EQUIPMENT, ...DISCRETE, instrument };
const MATRIX = { name: "Trips", description: "Each cause, and what it moves" };
const NARROWEST = 440; // so that a small plant is not blown up

let updates = [];
let markUnit, wanted;

plant.on("table", () => {
  const { units } = plant.table;
  updates = [];
  markUnit = choices($("#units"), [...units, ...(plant.isShadow ? [] : [MATRIX])].map((unit) => [unit, unit.name]), show);
  show(units[0]);
});

$("#enlarge").onclick = ({ target }) => (target.ariaPressed = $("main").classList.toggle("enlarged"));

plant.on("change", () => updates.forEach((update) => update()));

async function show(unit) {
  wanted = unit;
  markUnit(unit);
  setText($("#unit-description"), unit.description);
  [$("#drawing").hidden, $("#matrix").hidden] = [unit === MATRIX, unit !== MATRIX];
  if (unit === MATRIX) return plant.emit("change");
  plant.emit("unit", unit);
  const ends = unit.diagram.lines.flatMap(({ source, target }) => [source, target]);
  const ports = (name) => ends.filter((end) => end.symbol === name).map((end) => end.port);
  const symbols = new Map(unit.diagram.symbols.map((each) => [each.name, SYMBOLS[each.kind](each, ports(each.name))]));
  const { width, height, lines } = await layOut(symbols, unit.diagram.lines);
  if (wanted !== unit) return;
  const inReadingOrder = [...symbols.values()].sort((a, b) => a.x - b.x || a.y - b.y);
  const margin = Math.max(0, NARROWEST - width) / 2;
  const frame = { viewBox: `${-margin} 0 ${width + 2 * margin} ${height}`, role: "group", "aria-label": unit.name };
  $("#drawing").replaceChildren(svg("svg", frame, inReadingOrder.map(placed), lines.flatMap(drawn)));
  updates = [markAlarms, ...inReadingOrder.flatMap(({ update }) => update ?? []), ...figures(unit)];
  plant.emit("change");
}

function placed({ x, y, width, height, parts, module, description }) {
  const place = { transform: `translate(${x} ${y})` };
  if (!module) return svg("g", place, parts);
  const onclick = () => openFaceplate(module);
  const onkeydown = (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), onclick());
  const button = { role: "button", tabindex: 0, "aria-label": `${module}, ${description}`, onclick, onkeydown };
  return svg("g", { ...place, ...button }, svg("title", {}, description), svg("rect", { class: "reach", width, height }), parts);
}

function drawn({ kind, source, points }) {
  const [first, last] = [points[0], points.at(-1)];
  const line = path(kind, `M${points.map(({ x, y }) => `${x} ${y}`).join("L")}`);
  if (kind === "tap" && source.port !== "out") return [line, svg("circle", { class: "well", cx: first.x, cy: first.y, r: 3 })];
  return kind === "signal" ? [line, path("arrow", `M${last.x - 4} ${last.y - 7}h8l-4 7Z`)] : [line];
}

// The area's calculated values, and the plant's sequences and hand switches. It returns their updates.
function figures(unit) {
  const { tags, logic } = plant.table;
  const elsewhere = (module) => ["PV", "OP", "Spread", "Tripped", "State"].some((item) => plant.has(`${module}.${item}`));
  const isFigure = (name) => Object.hasOwn(unit.modules, moduleOf(name)) && tags[name].kind === "analog" && !elsewhere(moduleOf(name));
  const [terms, updates] = [[], []];
  for (const name of Object.keys(tags).filter(isFigure)) {
    const value = output();
    const figure = html("dd", {}, value, html("small", {}, tags[name].unit));
    const [module, item] = name.split(".");
    const term = module === unit.diagram.symbols[0].name ? spaced(item) : `${module} ${spaced(item).toLowerCase()}`;
    terms.push(html("div", { title: `${name}: ${tags[name].description}` }, html("dt", {}, term), figure));
    updates.push(() => showValue(value, name));
  }
  const opener = (name, label, words) => {
    const button = html("button", { "aria-label": `${name}, ${label}`, onclick: () => openFaceplate(name) });
    terms.push(html("div", {}, html("dt", {}, label), html("dd", {}, button)));
    updates.push(() => setText(button, words()));
  };
  for (const { name } of logic.sequences) opener(name, `Sequence ${name}`, () => sequenceInWords(name));
  for (const { name, kind, description } of logic.devices) {
    if (kind === "hand switch") opener(name, description, () => deviceState(name).words);
  }
  $("#figures").replaceChildren(...terms);
  return updates;
}

// A unit's tab carries its worst alarm, which may be on a drawing that is out of sight.
function markAlarms() {
  const active = plant.annunciated().filter((alarm) => alarm.active);
  plant.table.units.forEach((unit, index) => {
    const worst = active.find((alarm) => Object.hasOwn(unit.modules, moduleOf(alarm.alarm)));
    $("#units").children[index].dataset.alarm = worst ? priority(worst.severity).name : "";
  });
}
