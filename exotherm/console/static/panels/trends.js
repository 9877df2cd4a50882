// Trends: history from the journal, carried on live. Each pen is the lowest and highest value in every interval.

import { axis, chart, drawTripLimit } from "../core/charts.js";
import { $, choices, colour, html, option, output, setText } from "../core/dom.js";
import { moduleOf, wallClock } from "../core/format.js";
import { request } from "../core/link.js";
import { plant } from "../core/plant.js";

const WINDOWS = [[300, "5 min"], [900, "15 min"], [3600, "1 h"], [28800, "8 h"], [86400, "24 h"]];
const TICKS_S = [60, 120, 300, 600, 1800, 3600, 7200, 14400, 21600];
const CHARTS = 3;
const REDRAW_MS = 250;

const panel = $("#trends");
const markWindow = choices($("#windows"), WINDOWS, (chosen) => ((seconds = chosen), load()));
let seconds = WINDOWS[0][0];
let subjects = [];
let charts = [];
let history = null;
let loads = 0;
let drawnAt = 0;

plant.on("unit", (unit) => {
  const modules = Object.keys(unit.modules).filter((module) => plant.has(`${module}.PV`));
  const loopsFirst = modules.sort((a, b) => plant.has(`${b}.SP`) - plant.has(`${a}.SP`));
  subjects = loopsFirst.slice(0, CHARTS);
  build();
});
plant.on("truth", build);
plant.on("live", load);
plant.on("change", () => {
  if (history && plant.live) extend();
  charts.forEach((each) => each.showValues());
  if (!document.hidden && performance.now() - drawnAt > REDRAW_MS) draw();
});

// A subject is a module, with its PV, SP and valve, or else one tag.
function pensOf(subject) {
  if (plant.has(subject)) return [{ tag: subject, label: "", ink: "pv" }];
  const [pv, sp, op] = ["PV", "SP", "OP"].map((item) => `${subject}.${item}`);
  return [
    { tag: pv, label: "PV", ink: "pv" },
    plant.has(sp) && { tag: sp, label: "SP", ink: "sp" },
    plant.table.tags[op]?.unit === "%" && { tag: op, label: "OP", ink: "op", scale: "%" },
    plant.showTruth && plant.table.tags[pv].truth && { tag: plant.table.tags[pv].truth.tag, label: "true", ink: "truth" },
  ].filter(Boolean);
}

function picker(position) {
  const tags = Object.entries(plant.table.tags).filter(([, tag]) => tag.kind === "analog");
  const instruments = tags.filter(([name]) => name.endsWith(".PV"));
  const others = tags.filter(([name]) => !plant.has(`${moduleOf(name)}.PV`));
  const named = (name, tag) => option(name, `${name}${tag.description.length < 30 ? ` ${tag.description}` : ""}`);
  const select = html(
    "select",
    { "aria-label": `Trend ${position + 1}`, onchange: () => ((subjects[position] = select.value), build()) },
    html("optgroup", { label: "Instruments" }, instruments.map(([name, tag]) => named(moduleOf(name), tag))),
    html("optgroup", { label: "Other tags" }, others.map(([name, tag]) => named(name, tag))),
  );
  select.value = subjects[position];
  return select;
}

function build() {
  charts.forEach(({ plot }) => plot.destroy());
  $("#charts").replaceChildren();
  history = null;
  charts = subjects.map(trendChart);
  load();
}

function trendChart(subject, position) {
  const pens = pensOf(subject);
  const tag = plant.table.tags[pens[0].tag];
  const outputs = pens.map(() => output());
  const unit = (pen) => (pen === pens[0] || pen.scale) && plant.table.tags[pen.tag].unit;
  const key = (pen, index) => html("span", { class: `key ${pen.ink}` }, pen.label, outputs[index], unit(pen));
  const keys = html("div", { class: "keys" }, pens.map(key));
  const area = html("div", { class: "plot" });
  $("#charts").append(html("figure", {}, html("figcaption", {}, picker(position), keys), area));

  // Drawn back to front, so that the PV lies on top.
  const layers = [...pens].reverse();
  const line = (pen) => ({ scale: pen.scale ?? "y", stroke: colour(pen.ink), width: 1, points: { show: false } });
  const trip = tag.trips[0];
  const clock = (time) => wallClock(time).slice(0, 5);
  const options = {
    padding: [8, 0, 0, 0],
    cursor: { y: false, points: { show: false }, drag: { x: false }, sync: { key: "trends" } },
    scales: { x: { time: true }, y: { range: (_, low, high) => span(low, high, tag, trip) }, "%": { range: [0, 100] } },
    axes: [
      axis({ size: 20, space: 50, incrs: TICKS_S, values: (_, times) => times.map(clock) }),
      axis(),
      axis({ scale: "%", side: 1, size: 30, grid: { show: false }, stroke: colour("op-text"), splits: [0, 50, 100] }),
    ],
    series: [{}, ...layers.flatMap((pen) => [line(pen), line(pen)])],
    bands: layers.map((pen, index) => ({ series: [2 * index + 2, 2 * index + 1], fill: colour(pen.ink) })),
    hooks: {
      setCursor: [() => showValues()],
      draw: [(plot) => trip && drawTripLimit(plot, trip, tag.unit)],
    },
  };
  if (!pens.some((pen) => pen.scale)) options.axes[2].values = () => [];

  let plot;
  function showValues() {
    const index = history && plot?.cursor.left >= 0 ? plot.cursor.idx : null;
    pens.forEach((pen, number) => {
      outputs[number].dataset.quality = index === null ? plant.quality(pen.tag) : "good";
      setText(outputs[number], index === null ? plant.shown(pen.tag) : past(pen.tag, index));
    });
    const time = index === null ? "" : wallClock(history.start + index * history.step);
    if (position === 0) setText($("#cursor-time"), time);
  }
  plot = chart(area, options, [[], ...layers.flatMap(() => [[], []])]);
  return { plot, layers, showValues };
}

function past(name, index) {
  const [low, high] = [history.tags[name].low[index], history.tags[name].high[index]];
  return low == null ? "–" : plant.figure(name, (low + high) / 2);
}

// Never so tight that noise looks like an upset. The trip limit stays in view from the usual operating point.
function span(low, high, tag, trip) {
  if (low === null) return [0, 1];
  const room = Math.min(Math.max(Math.abs(low), Math.abs(high)), tag.high - low); // a purity of 99 % has 1 % of it
  const least = Math.min(tag.high - tag.low, 2 * Math.max(room, 1)) / 10;
  if (trip && trip - high < least) high = Math.max(high, trip + 1);
  const margin = Math.max((least - (high - low)) / 2, (high - low) * 0.08);
  return [low - margin, high + margin];
}

async function load() {
  markWindow(seconds);
  if (!plant.live || !charts.length) return;
  const mine = ++loads;
  const tags = [...new Set(charts.flatMap(({ layers }) => layers.map((pen) => pen.tag)))];
  panel.setAttribute("aria-busy", true);
  let problem = "";
  const loaded = await request("history", { tags, seconds }).catch((error) => {
    problem = `No history: ${error.message}`;
    const empty = tags.map((tag) => [tag, { low: [], high: [] }]);
    return { start: plant.time - seconds, step: seconds / 300, tags: Object.fromEntries(empty) };
  });
  if (mine !== loads) return;
  if (plant.live) history = { ...loaded, count: Math.round(seconds / loaded.step) };
  setText($("#trends .problem"), plant.live ? problem : "");
  if (plant.live) extend();
  draw();
  panel.setAttribute("aria-busy", false);
}

function extend() {
  const { step, count } = history;
  const passed = Math.max(0, Math.floor((plant.time - history.start) / step) - (count - 1));
  history.start += passed * step;
  for (const [name, { low, high }] of Object.entries(history.tags)) {
    for (const column of [low, high]) {
      column.splice(0, passed);
      while (column.length < count) column.push(null);
    }
    const [value, last] = [plant.value(name), count - 1];
    if (value === null) continue;
    low[last] = Math.min(low[last] ?? value, value);
    high[last] = Math.max(high[last] ?? value, value);
    // A reply or a beat that came a moment late is no gap in the record.
    if (passed === 2 && low[last - 1] === null && low[last - 2] !== null) low[last - 1] = high[last - 1] = value;
  }
}

function draw() {
  if (!history) return;
  drawnAt = performance.now();
  const times = Array.from({ length: history.count }, (_, index) => history.start + index * history.step);
  for (const { plot, layers } of charts) {
    plot.setData([times, ...layers.flatMap(({ tag }) => [history.tags[tag].low, history.tags[tag].high])]);
  }
}
