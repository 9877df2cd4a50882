// An instrument's box: its value, its loop's setpoint and mode, its worst alarm, and the truth under it.

import { setText, svg } from "../core/dom.js";
import { moduleOf, priority } from "../core/format.js";
import { plant } from "../core/plant.js";
import { priorityMark } from "./marks.js";
import { showValue, text, textWidth } from "./parts.js";

const QUALITY_NOTES = { forced: "FORCED", uncertain: "UNSURE" };
const UNDER = 14; // room for the true value

export function instrument({ name: module }, ports) {
  const [pv, sp, mode] = ["PV", "SP", "MODE"].map((item) => `${module}.${item}`);
  const [tag, isLoop] = [plant.table.tags[pv], plant.has(sp)];
  const widest = Math.max(...[tag.low, tag.high].map((end) => textWidth(end.toFixed(tag.decimals), 20, 700)));
  const [nameWidth, unitWidth] = [textWidth(module, 13.5, 700), textWidth(tag.unit, 11.5)];
  const top = nameWidth + Math.max(isLoop ? 0 : unitWidth, textWidth(isLoop ? "AUTO" : "", 11.5));
  const width = 20 + Math.max(92, top, widest + (isLoop ? unitWidth : 0));
  const height = isLoop ? 60 : 44;
  const [value, note, setpoint] = [text("pv", 7, 37), text("note", width - 7, 15), text("sp", width - 7, 54)];
  // With no mode to show, the top line has room for a long unit.
  const unit = text("unit", width - 7, isLoop ? 37 : 15);
  const trueValue = text("truth", width, height + 13);
  const badge = svg("g", { transform: `translate(${width - 1} -3)` });
  const group = svg(
    "g",
    { "data-instrument": module },
    svg("rect", { class: "box", width, height, rx: 3 }),
    text("name", 7, 15, module),
    isLoop && [text("label", 7, 54, "SP"), setpoint],
    [unit, value, note, trueValue, badge],
  );

  let severity;
  function update() {
    showValue(value, pv);
    const quality = plant.quality(pv);
    group.dataset.quality = quality;
    setText(note, QUALITY_NOTES[quality] ?? (plant.value(mode) === null ? "" : plant.shown(mode)));
    setText(unit, isLoop || !note.textContent ? tag.unit : "");
    note.classList.toggle("manual", note.textContent === "MAN");
    if (isLoop) showValue(setpoint, sp);
    const truth = plant.showTruth && tag.truth ? plant.value(tag.truth.tag) : null;
    setText(trueValue, truth === null ? "" : `true ${plant.figure(pv, truth * tag.truth.scale + tag.truth.offset)}`);
    const alarms = plant.annunciated().filter((alarm) => moduleOf(alarm.alarm) === module);
    const standing = alarms.find((alarm) => alarm.active);
    const worst = standing ?? alarms[0];
    group.dataset.alarm = standing ? priority(standing.severity).name : "";
    badge.classList.toggle("unacknowledged", alarms.some((alarm) => !alarm.acknowledged));
    if (severity !== worst?.severity) {
      severity = worst?.severity;
      badge.replaceChildren(...(severity ? [priorityMark(severity)] : []));
    }
  }

  const signal = ports.includes("out") ? ["EAST", 14] : ["SOUTH", 14, UNDER];
  const sides = { in: ["WEST", height / 2], out: ["EAST", height - 14], signal };
  const { description } = tag;
  return { width, height: height + UNDER, boxHeight: height, module, description, ports: sides, parts: [group], update };
}
