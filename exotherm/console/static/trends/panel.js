// The trends: which tags they show, and over what stretch of time.

import { $, choices, html, option, setText } from "../core/dom.js";
import { moduleOf, moment, parsed, plantClock } from "../core/format.js";
import { journal } from "../core/journal.js";
import { plant } from "../core/plant.js";
import { trendChart } from "./chart.js";
import { CLOCK, extend, loadRecord, rangeAt } from "./record.js";

const WINDOWS = [[300, "5 min"], [900, "15 min"], [3600, "1 h"], [28800, "8 h"], [86400, "24 h"], [604800, "7 d"]];
const [SHORTEST_S, LONGEST_S] = [0.3, 14 * 86400];
const CHARTS = 3;
const REDRAW_MS = 250;
// Live values come ten times a second. Of a plant that runs faster, only the journal has every peak.
const REFRESH_MS = 5000;
const WHEEL_REST_MS = 120;

const panel = $("#trends");
const markWindow = choices($("#windows"), WINDOWS, (seconds) => (keep("seconds", seconds), look({ seconds, end: null })));
// While `end` is null, the trends follow the plant.
let view = { seconds: WINDOWS[0][0], end: null };
let unitName, wheelTimer, loading;
let subjects = [];
let charts = [];
let record = null;
let pointer = null;
let loaded = { view: null, at: 0, plantTime: 0 };
let drawnAt = 0;

const kept = (item) => parsed(localStorage.getItem(`exotherm.trends.${plant.table.name}.${item}`))?.value;
const keep = (item, value) => localStorage.setItem(`exotherm.trends.${plant.table.name}.${item}`, JSON.stringify({ value }));
const ends = () => [(view.end ?? plant.time) - view.seconds, view.end ?? plant.time];

plant.on("table", () => (view = { seconds: kept("seconds") ?? view.seconds, end: null }));
plant.on("unit", (unit) => {
  unitName = unit.name;
  const modules = Object.keys(unit.modules).filter((module) => plant.table.tags[`${module}.PV`]?.kind === "analog");
  const usual = modules.sort((a, b) => plant.has(`${b}.SP`) - plant.has(`${a}.SP`)).slice(0, CHARTS);
  const exists = (subject) => plant.has(subject) || plant.has(`${subject}.PV`);
  subjects = usual.map((module, position) => [kept(`of.${unitName}`)?.[position], module].find(exists));
  build();
});
plant.on("truth", build);
plant.on("live", load);
plant.on("journal", draw);
plant.on("change", () => {
  const following = record && plant.live && view.end === null && loaded.view === view;
  if (following) extend(record);
  charts.forEach((chart) => chart.showValues());
  if (!following || document.hidden || $("#charts .u-over:active")) return; // the view holds still under a drag
  const [elapsedMs, plantMs] = [performance.now() - loaded.at, 1000 * (plant.value(CLOCK) - loaded.plantTime)];
  if (elapsedMs > REFRESH_MS && plantMs > 1.5 * elapsedMs) load({ quietly: true });
  if (performance.now() - drawnAt > REDRAW_MS) draw();
});

$("#earlier").onclick = () => look(panned(-0.5));
$("#later").onclick = () => look(panned(0.5));
$("#zoom-in").onclick = () => look(zoomed(1 / 3));
$("#zoom-out").onclick = () => look(zoomed(3));
$("#follow").onclick = () => look({ ...view, end: null });
$("#charts").onwheel = (event) => {
  if (pointer === null) return;
  event.preventDefault();
  const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
  const turn = Math.max(-100, Math.min(100, event.deltaMode ? 100 * event.deltaY : sideways ? event.deltaX || event.deltaY : event.deltaY));
  view = bounded(sideways ? panned(turn / 500) : zoomed(2 ** (turn / 200), pointer));
  draw();
  panel.setAttribute("aria-busy", true);
  clearTimeout(wheelTimer);
  wheelTimer = setTimeout(load, WHEEL_REST_MS);
};

const panned = (share) => ({ ...view, end: ends()[1] + share * view.seconds });

// The time `around` stays where it is.
function zoomed(factor, around = view.end === null ? plant.time : view.end - view.seconds / 2) {
  const { seconds } = bounded({ seconds: view.seconds * factor });
  return { seconds, end: around + ((ends()[1] - around) * seconds) / view.seconds };
}

const bounded = ({ seconds, end }) => ({
  seconds: Math.min(Math.max(seconds, SHORTEST_S), LONGEST_S),
  end: end && end < plant.time ? end : null,
});

function look(wanted) {
  view = bounded(wanted);
  draw();
  return load();
}

export const showAround = (time) => look({ seconds: Math.min(view.seconds, 300), end: time + Math.min(view.seconds, 300) / 2 });

// Each chart from `start` until now, as a picture.
export async function pictures(start) {
  const before = view;
  await look({ seconds: 1.02 * (plant.time - start), end: plant.time - 0.001 });
  await new Promise(requestAnimationFrame);
  const taken = charts.map(({ title, unit, pens, plot }) => ({ title, unit, pens, url: plot.ctx.canvas.toDataURL() }));
  look(before);
  return taken;
}

function picker(position) {
  const tags = Object.entries(plant.table.tags).filter(([, tag]) => tag.kind === "analog");
  const instruments = tags.filter(([name]) => name.endsWith(".PV"));
  const others = tags.filter(([name]) => !plant.has(`${moduleOf(name)}.PV`));
  const named = (name, tag) => option(name, `${name}${tag.description.length < 30 ? ` ${tag.description}` : ""}`);
  const label = `Trend ${position + 1}`;
  const onchange = () => {
    subjects[position] = select.value;
    keep(`of.${unitName}`, subjects);
    build();
    $(`[aria-label="${label}"]`).focus();
  };
  const select = html(
    "select",
    { "aria-label": label, onchange },
    html("optgroup", { label: "Instruments" }, instruments.map(([name, tag]) => named(moduleOf(name), tag))),
    html("optgroup", { label: "Other tags" }, others.map(([name, tag]) => named(name, tag))),
  );
  select.value = subjects[position];
  return select;
}

function build() {
  charts.forEach(({ plot }) => plot.destroy());
  $("#charts").replaceChildren();
  record = pointer = null;
  const pointed = (time) => ((pointer = time), caption());
  // Every chart reports the same drag.
  const selected = (position) => (from, to) => position || queueMicrotask(() => look({ seconds: to - from, end: to }));
  charts = subjects.map((subject, at) => trendChart($("#charts"), subject, picker(at), { pointed, selected: selected(at) }));
  load();
}

// One request at a time: whatever is asked for meanwhile is loaded next, and only the last of it.
function load({ quietly } = {}) {
  markWindow(view.end === null && view.seconds);
  if (!plant.live || !charts.length) return;
  if (!quietly) panel.setAttribute("aria-busy", true);
  return (loading ??= loadLatest().finally(() => (loading = null)));
}

async function loadLatest() {
  let wanted, arrived;
  while (wanted?.view !== view || wanted.charts !== charts) {
    wanted = { view, charts };
    const tags = new Set(charts.flatMap(({ pens }) => pens.map((pen) => pen.tag)));
    arrived = await loadRecord([...tags], view.seconds, view.end);
  }
  if (plant.live) {
    [record, loaded] = [arrived, { view, at: performance.now(), plantTime: plant.value(CLOCK) }];
    setText($("#trends .problem"), record.problem);
  }
  draw();
  panel.setAttribute("aria-busy", false);
}

function draw() {
  drawnAt = performance.now();
  if (record) charts.forEach((chart) => chart.draw(record, ...ends()));
  panel.classList.toggle("past", view.end !== null);
  $("#follow").setAttribute("aria-pressed", view.end === null);
  caption();
}

// The time under the pointer by both clocks, and the entry of the timeline that is marked there.
function caption() {
  if (pointer === null || !record) {
    return setText($("#cursor-time"), view.end === null ? "Drag or scroll to zoom" : `The past, until ${moment(view.end)}`);
  }
  const plantTimes = [...new Set(rangeAt(record, CLOCK, pointer)?.map(plantClock))].join(" to ");
  const mark = journal.story.findLast(({ time }) => Math.abs(time - pointer) < view.seconds / 100);
  const parts = [moment(pointer), plantTimes && `plant time ${plantTimes}`, mark?.text.split("\n")[0]];
  setText($("#cursor-time"), parts.filter(Boolean).join(" · "));
}
