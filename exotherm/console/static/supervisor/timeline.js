// What was noticed, advised, approved and written in this run, and why. An instructor also sees the true faults.

import { $, arrange, colour, html, setText, tabs, toast } from "../core/dom.js";
import { moment, plantClock } from "../core/format.js";
import { TONES, journal } from "../core/journal.js";
import { plant } from "../core/plant.js";
import { showAround } from "../trends/panel.js";
import { saveDebrief } from "./debrief.js";

let rows = new Map();

tabs($("#supervisor"), show);
plant.on("journal", show);
plant.on("change", () => ($("#save-debrief").disabled = !plant.live || !journal.story.length));
$("#save-debrief").onclick = () => saveDebrief().catch((error) => toast(error.message));

function show() {
  if ($("#timeline").hidden) return;
  rows = new Map(journal.story.toReversed().map((entry) => [entry.id, rows.get(entry.id) ?? row(entry)]));
  arrange($("#timeline ol"), [...rows.values()]);
  setText($("#timeline .empty"), journal.problem || (rows.size ? "" : "Nothing has happened yet"));
  setText($("#timeline footer small"), journal.whole ? "This run" : "The latest part of this run");
}

function row({ kind, text, time, plant_time_s }) {
  const [point, ...evidence] = text.split("\n");
  const title = `${moment(time)}. Show it on the trends`;
  const element = html(
    "li",
    { "data-kind": kind },
    html("button", { class: "link", title, onclick: () => showAround(time) }, plantClock(plant_time_s)),
    html("b", {}, kind),
    html("p", {}, point),
    evidence.length > 0 && html("details", {}, html("summary", {}, "Why"), html("p", {}, evidence.join("\n"))),
  );
  element.style.setProperty("--tone", colour(TONES[kind]));
  return element;
}
