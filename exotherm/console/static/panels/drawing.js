// The process drawing. A unit's SVG file holds the equipment and marks, with data- attributes, what is to come alive.

import { $, choices, html, setText, svg } from "../core/dom.js";
import { moduleOf, priority } from "../core/format.js";
import { plant } from "../core/plant.js";
import { openFaceplate } from "./faceplate.js";

const WIDTH = 124;
const SHAPES = ["M-9-9H9V9H-9Z", "M0-11L11 9H-11Z", "M-11-8H11L0 12Z", "M0-11L11 0L0 11L-11 0Z"];
const QUALITY_NOTES = { forced: "FORCED", uncertain: "UNSURE" };

let updates = [];
let markUnit, wanted;

plant.on("table", () => {
  const { units } = plant.table;
  markUnit = choices($("#units"), units.map((unit) => [unit, unit.name]), show);
  $("#units").classList.toggle("single", units.length === 1);
  show(units[0]);
});

plant.on("change", () => updates.forEach((update) => update()));

async function show(unit) {
  wanted = unit;
  markUnit(unit);
  setText($("#unit-description"), unit.description);
  const drawing = (unit.drawing && (await load(unit.drawing))) || withoutDrawing(unit);
  if (wanted !== unit) return;
  const marked = (attribute) => [...drawing.querySelectorAll(`[data-${attribute}]`)];
  updates = [
    markAlarms,
    ...marked("instrument").map(instrument),
    ...marked("value").map((element) => () => showValue(element, element.dataset.value)),
    ...marked("travel").map(travel),
    ...marked("when").map((element) => () => element.classList.toggle("on", !!plant.value(element.dataset.when))),
  ];
  $("#drawing").replaceChildren(drawing);
  const truths = marked("truth").map(({ dataset }) => [`${dataset.instrument}.PV`, dataset.truth]);
  plant.emit("unit", { unit, truths: Object.fromEntries(truths) });
  plant.emit("change");
}

// A unit's tab carries its worst alarm, which may be on a drawing that is out of sight.
function markAlarms() {
  const active = plant.annunciated().filter((alarm) => alarm.active);
  plant.table.units.forEach((unit, index) => {
    const worst = active.find((alarm) => Object.hasOwn(unit.modules, moduleOf(alarm.alarm)));
    $("#units").children[index].dataset.alarm = worst ? priority(worst.severity).name : "";
  });
}

// Not fetch and DOMParser: the page's security policy lets no script turn a string into markup.
function load(url) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.onloadend = () => resolve(request.responseXML?.documentElement);
    request.open("GET", url);
    request.send();
  });
}

function withoutDrawing(unit) {
  const modules = Object.keys(unit.modules).filter((module) => plant.has(`${module}.PV`));
  const place = (index) => `translate(${16 + (index % 4) * 142} ${16 + Math.floor(index / 4) * 120})`;
  const boxes = modules.map((module, index) => svg("g", { "data-instrument": module, transform: place(index) }));
  return svg("svg", { viewBox: `0 0 580 ${16 + Math.ceil(modules.length / 4) * 120}` }, boxes);
}

function showValue(element, name) {
  setText(element, plant.shown(name));
  element.dataset.quality = plant.quality(name);
}

// A valve's command, as the length of a bar.
function travel(bar) {
  const [name, full] = [bar.dataset.travel, Number(bar.getAttribute("width"))];
  const { low, high } = plant.table.tags[name];
  return () => bar.setAttribute("width", (full * ((plant.value(name) ?? low) - low)) / (high - low));
}

export function priorityMark(severity) {
  const { rank, name } = priority(severity);
  const mark = svg("g", { class: `mark ${name}` }, svg("path", { d: SHAPES[rank - 1] }));
  mark.append(svg("text", { y: [4, 6.5, 3, 4][rank - 1] }, rank), svg("title", {}, `${name} priority`));
  return mark;
}

export const priorityIcon = (severity) =>
  html("span", { class: "priority" }, svg("svg", { viewBox: "-12 -12 24 25" }, priorityMark(severity)));

function instrument(group) {
  const { instrument: module, truth } = group.dataset;
  const [pv, sp, mode] = ["PV", "SP", "MODE"].map((item) => `${module}.${item}`);
  const [tag, isLoop] = [plant.table.tags[pv], plant.has(sp)];
  const height = isLoop ? 68 : 48;
  const text = (name, x, y, content = "") => svg("text", { class: name, x, y }, content);
  const [value, note, setpoint] = [text("pv", 8, 40), text("note", WIDTH - 8, 16), text("sp", WIDTH - 8, 60)];
  // With no mode to show, the top line has room for a unit as long as mol/min.
  const unit = text("unit", WIDTH - 8, isLoop ? 40 : 16);
  const trueValue = text("truth", WIDTH, height + 15);
  const badge = svg("g", { transform: `translate(${WIDTH - 1} -3)` });
  group.append(
    svg("title", {}, tag.description),
    svg("rect", { class: "box", width: WIDTH, height, rx: 3 }),
    text("name", 8, 16, module),
    unit,
    ...(isLoop ? [text("label", 8, 60, "SP"), setpoint] : []),
    ...[value, note, trueValue, badge],
  );
  Object.entries({ role: "button", tabindex: 0, "aria-label": `${module}, ${tag.description}` }).forEach((pair) =>
    group.setAttribute(...pair),
  );
  group.addEventListener("click", () => openFaceplate(module));
  group.addEventListener("keydown", ({ key }) => key === "Enter" && openFaceplate(module));

  let severity;
  return () => {
    showValue(value, pv);
    const quality = plant.quality(pv);
    group.dataset.quality = quality;
    setText(note, QUALITY_NOTES[quality] ?? (plant.value(mode) === null ? "" : plant.shown(mode)));
    setText(unit, isLoop || !note.textContent ? tag.unit : "");
    note.classList.toggle("manual", note.textContent === "MAN");
    if (isLoop) showValue(setpoint, sp);
    setText(trueValue, plant.showTruth && plant.has(truth) ? `true ${plant.shown(truth)}` : "");
    const alarms = plant.annunciated().filter((alarm) => moduleOf(alarm.alarm) === module);
    const standing = alarms.find((alarm) => alarm.active);
    const worst = standing ?? alarms[0];
    group.dataset.alarm = standing ? priority(standing.severity).name : "";
    badge.classList.toggle("unacknowledged", alarms.some((alarm) => !alarm.acknowledged));
    if (severity !== worst?.severity) {
      severity = worst?.severity;
      badge.replaceChildren(...(severity ? [priorityMark(severity)] : []));
    }
  };
}
