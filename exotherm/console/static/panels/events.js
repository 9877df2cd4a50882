// The log of what has happened, and who did it.

import { $, html, setText, tabs } from "../core/dom.js";
import { moment, plantClock } from "../core/format.js";
import { journal } from "../core/journal.js";
import { plant } from "../core/plant.js";

const MOST_SHOWN = 200;

tabs($("#alarms"), show);
plant.on("journal", show);

function show() {
  if ($("#event-list").hidden) return;
  setText($("#event-list .empty"), journal.problem || (journal.events.length ? "" : "Nothing has happened yet"));
  $("#event-list ul").replaceChildren(...journal.events.slice(-MOST_SHOWN).reverse().map(row));
}

function row({ time, plant_time_s, text, comment }) {
  return html(
    "li",
    {},
    html("time", {}, moment(time)),
    html("time", { title: "Plant time" }, plantClock(plant_time_s)),
    html("p", {}, text.split("\n")[0], comment && html("q", {}, comment)),
  );
}
