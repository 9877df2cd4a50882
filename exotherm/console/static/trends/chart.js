// One trend chart. A pen is as thick as the range of its values in each interval.

import { axis, chart, drawTripLimit } from "../core/charts.js";
import { colour, html, output, setText } from "../core/dom.js";
import { day, wallClock } from "../core/format.js";
import { TONES, journal } from "../core/journal.js";
import { plant } from "../core/plant.js";
import { rangeAt } from "./record.js";

const TICKS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14400, 21600, 43200, 86400, 172800];

// A subject is a module, with its PV, SP and valve, or else one tag. A pen is shown in the unit of the tag that it is `like`.
function pensOf(subject) {
  const pen = (tag, label, ink, more) => ({ tag, like: tag, label, ink, convert: (value) => value, ...more });
  if (plant.has(subject)) return [pen(subject, "", "pv")];
  const [pv, sp, op] = ["PV", "SP", "OP"].map((item) => `${subject}.${item}`);
  const { truth } = plant.table.tags[pv];
  const convert = (value) => (value === null ? null : value * truth.scale + truth.offset);
  return [
    pen(pv, "PV", "pv"),
    plant.has(sp) && pen(sp, "SP", "sp"),
    plant.table.tags[op]?.unit === "%" && pen(op, "OP", "op", { scale: "%" }),
    plant.showTruth && truth && pen(truth.tag, "true", "truth", { like: pv, convert }),
  ].filter(Boolean);
}

// `pointed` is told the time under the pointer, or null, and `selected` the two ends of a drag.
export function trendChart(parent, subject, picker, { pointed, selected }) {
  const pens = pensOf(subject);
  const tag = plant.table.tags[pens[0].tag];
  const outputs = pens.map(() => output());
  const unit = (pen) => plant.table.tags[pen.like].unit;
  const key = (pen, index) => html("span", { class: `key ${pen.ink}` }, pen.label, outputs[index], (!index || pen.scale) && unit(pen));
  const readout = html("p", { class: "readout", hidden: true });
  const area = html("div", { class: "plot" }, readout);
  parent.append(html("figure", {}, html("figcaption", {}, picker, html("div", { class: "keys" }, pens.map(key))), area));

  // Drawn back to front, so that the PV lies on top.
  const layers = pens.toReversed();
  const line = (pen) => ({ scale: pen.scale ?? "y", stroke: colour(pen.ink), width: 1, points: { show: false } });
  let [record, shown] = [null, [0, 1]];
  const options = {
    padding: [8, 0, 0, 0],
    cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 6 }, sync: { key: "trends" } },
    scales: { x: { time: true, range: () => shown }, y: { range: (_, low, high) => span(low, high, tag) }, "%": { range: [0, 100] } },
    axes: [
      axis({ size: 20, space: 70, incrs: TICKS_S, values: (_, times, __, ___, step) => times.map((time) => tick(time, step)) }),
      axis({ size: 44 }),
      axis({ scale: "%", side: 1, size: 30, grid: { show: false }, stroke: colour("op-text"), splits: [0, 50, 100] }),
    ],
    series: [{}, ...layers.flatMap((pen) => [line(pen), line(pen)])],
    bands: layers.map((pen, index) => ({ series: [2 * index + 2, 2 * index + 1], fill: colour(pen.ink) })),
    hooks: {
      setCursor: [showReadout],
      setSelect: [select],
      drawAxes: [drawMarks],
      draw: [(plot) => tag.trips.forEach((limit) => drawTripLimit(plot, limit, tag.unit))],
    },
  };
  if (!pens.some((pen) => pen.scale)) options.axes[2].values = () => [];
  const plot = chart(area, options, [[], ...layers.flatMap(() => [[], []])]);

  function showReadout({ cursor, over, posToVal }) {
    const time = record && cursor.left >= 0 ? posToVal(cursor.left, "x") : null;
    pointed(time);
    readout.hidden = time === null;
    if (time === null) return;
    const figures = (pen) => new Set(rangeAt(record, pen.tag, time)?.map((value) => plant.figure(pen.like, pen.convert(value))));
    const range = (pen) => (figures(pen).size ? `${[...figures(pen)].join(" to ")} ${unit(pen)}` : "no value");
    setText(readout, pens.map((pen) => `${pen.label} ${range(pen)}`.trim()).join("\n"));
    readout.className = `readout ${cursor.left < over.clientWidth / 2 ? "right" : "left"}`;
  }

  function select({ select: { left, width }, posToVal, setSelect }) {
    if (width > 0) selected(posToVal(left, "x"), posToVal(left + width, "x"));
    setSelect({ width: 0, height: 0 }, false);
  }

  function showValues() {
    pens.forEach((pen, index) => {
      const value = pen.convert(plant.value(pen.tag));
      outputs[index].dataset.quality = plant.quality(pen.tag);
      setText(outputs[index], value === null || pen.like === pen.tag ? plant.shown(pen.tag) : plant.figure(pen.like, value));
    });
  }

  function draw(latest, from, to) {
    [record, shown] = [latest, [from, to]];
    // An interval is drawn at its middle. The newest one's middle may still lie ahead, where an upset would be out of sight.
    const middle = (start) => (start <= to ? Math.min(start + record.step / 2, to) : start + record.step / 2);
    const times = Array.from({ length: record.count }, (_, index) => middle(record.start + index * record.step));
    const columns = ({ tag, convert }) => [record.tags[tag].low.map(convert), record.tags[tag].high.map(convert)];
    plot.setData([times, ...layers.flatMap(columns)]);
  }

  return { plot, pens, title: tag.description, unit: tag.unit, showValues, draw };
}

function tick(time, step) {
  const clock = wallClock(time);
  if (step < 1) return `${clock.slice(3)}.${Math.round(10 * time) % 10}`;
  return step < 60 ? clock : clock === "00:00:00" || step >= 86400 ? day(time) : clock.slice(0, 5);
}

// Never so tight that noise looks like an upset. A trip limit stays in view from the usual operating point.
function span(low, high, tag) {
  if (low === null) return [0, 1];
  const room = Math.min(Math.max(Math.abs(low), Math.abs(high)), tag.high - low); // a purity of 99 % has 1 % of it
  const least = Math.min(tag.high - tag.low, 2 * Math.max(room, 1)) / 10;
  const near = tag.trips.filter((limit) => limit > low - 2 * least && limit < high + 2 * least);
  [low, high] = [Math.min(low, ...near), Math.max(high, ...near.map((limit) => limit + least / 20))];
  const margin = Math.max((least - (high - low)) / 2, (high - low) * 0.08);
  return [low - margin, high + margin];
}

// The entries of the timeline.
function drawMarks({ ctx, bbox, valToPos }) {
  const size = 4 * devicePixelRatio;
  ctx.save();
  for (const { kind, time } of journal.story) {
    const x = valToPos(time, "x", true);
    if (x < bbox.left || x > bbox.left + bbox.width) continue;
    ctx.fillStyle = colour(TONES[kind]);
    ctx.globalAlpha = 0.35;
    ctx.fillRect(Math.round(x), bbox.top, devicePixelRatio, bbox.height);
    ctx.globalAlpha = 1;
    ctx.fill(new Path2D(`M${x - size} ${bbox.top - 1.75 * size}h${2 * size}L${x} ${bbox.top}Z`));
  }
  ctx.restore();
}
