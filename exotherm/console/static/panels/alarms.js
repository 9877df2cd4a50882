// The alarm list, and beside it the log of what has happened and who did it.

import { $, html, option, setText, tabs } from "../core/dom.js";
import { priority, wallClock } from "../core/format.js";
import { act, request } from "../core/link.js";
import { plant } from "../core/plant.js";
import { priorityIcon } from "../drawing/marks.js";

const SHELVES = [[300, "5 min"], [1800, "30 min"], [7200, "2 h"], [28800, "8 h"]];
const MOST_EVENTS = 200;

const mayAct = () => plant.mayCall("SIS.Reset");
const acknowledge = (alarm) => act("acknowledge", { alarm: alarm.alarm, event: alarm.id });
const unacknowledged = () => plant.annunciated().filter((alarm) => !alarm.acknowledged);

let rows = new Map();
let wasLive = false;
let events = new Map();

tabs($("#alarms"), (shown) => shown === "event-list" && loadEvents());
$("#acknowledge-all").onclick = () => unacknowledged().forEach(acknowledge);

plant.on("table", () => ([rows, events] = [new Map(), new Map()]));
plant.on("alarms", showAlarms);
plant.on("change", () => wasLive !== plant.live && showAlarms());
plant.on("live", () => $("#event-list").hidden || loadEvents());
plant.on("event", (event) => $("#event-list").hidden || showEvents([event]));

function showAlarms() {
  wasLive = plant.live;
  const calling = plant.annunciated();
  const listed = plant.live ? [...calling, ...[...plant.alarms.values()].filter((alarm) => alarm.shelved)] : [];
  // A row that has not changed stays in place, so that another alarm's arrival does not close its menu.
  rows = new Map(listed.map((alarm) => [alarm, rows.get(alarm) ?? alarmRow(alarm)]));
  const [list, wanted] = [$("#alarm-list ul"), [...rows.values()]];
  [...list.children].filter((row) => !wanted.includes(row)).forEach((row) => row.remove());
  wanted.forEach((row, index) => list.children[index] === row || list.insertBefore(row, list.children[index]));
  setText($("#alarm-list .empty"), listed.length ? "" : plant.live ? "No alarms" : "Unknown: there is no connection");
  const count = $("#alarm-count");
  setText(count, calling.length ? String(calling.length) : "");
  count.className = `count ${calling.length ? priority(calling[0].severity).name : ""}`;
  $("#acknowledge-all").hidden = !mayAct() || !unacknowledged().length;
}

function alarmRow(alarm) {
  const name = alarm.alarm;
  const state = alarm.shelved ? "shelved" : !alarm.active ? "returned" : alarm.acknowledged ? "acknowledged" : "active";
  const button = (label, onclick) => html("button", { "aria-label": `${label} ${name}`, onclick }, label);
  const onchange = ({ target }) => {
    act("shelve", { alarm: name, seconds: Number(target.value) });
    target.value = "";
  };
  const shelves = html("select", { "aria-label": `Shelve ${name}`, onchange }, option("", "Shelve"));
  shelves.append(...SHELVES.map((shelf) => option(...shelf)));
  const actions = alarm.shelved
    ? [button("Unshelve", () => act("unshelve", { alarm: name }))]
    : [!alarm.acknowledged && button("Ack", () => acknowledge(alarm)), shelves];
  const calling = !alarm.acknowledged && !alarm.shelved;
  return html(
    "li",
    { "data-alarm": name, "data-state": state, class: calling && "unacknowledged" },
    priorityIcon(alarm.severity),
    html("div", {}, html("b", {}, name), html("small", {}, `${wallClock(alarm.since)} ${state}`)),
    html("p", {}, alarm.message, alarm.comment && html("q", {}, alarm.comment)),
    html("div", { class: "actions" }, mayAct() && actions[0], mayAct() && actions[1]),
  );
}

function loadEvents() {
  request("events").then(showEvents, (error) => setText($("#event-list .empty"), error.message));
}

function showEvents(arrived) {
  for (const event of arrived) events.set(event.id, event);
  const newest = [...events.values()].sort((a, b) => b.time - a.time).slice(0, MOST_EVENTS);
  events = new Map(newest.map((event) => [event.id, event]));
  setText($("#event-list .empty"), newest.length ? "" : "Nothing in the last hour");
  $("#event-list ul").replaceChildren(...newest.map(eventRow));
}

function eventRow(event) {
  const silence = event.retain ? "Shelved" : "Suppressed";
  const state = event.shelved ? silence : !event.active ? "Cleared" : event.acknowledged ? "Acknowledged" : "Active";
  const text = event.alarm ? `${state}: ${event.message}` : event.message;
  return html(
    "li",
    {},
    html("time", {}, wallClock(event.time)),
    html("b", {}, event.alarm || event.source),
    html("p", {}, text, event.comment && html("q", {}, event.comment)),
  );
}
