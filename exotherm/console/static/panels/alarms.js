// The alarm list: acknowledging, commenting and shelving.

import { settle } from "../core/clicks.js";
import { $, arrange, html, setText } from "../core/dom.js";
import { ask } from "../core/form.js";
import { duration, moment, plantClock, priority } from "../core/format.js";
import { act, request } from "../core/link.js";
import { plant } from "../core/plant.js";
import { isShutDown } from "../core/state.js";
import { priorityIcon } from "../drawing/marks.js";

const SHELVES_S = [300, 1800, 7200, 28800];
// A row that has just slid under the pointer must not take the click that was meant for another.
const SETTLE_MS = 700;

const list = $("#alarm-list ul");
const mayAct = () => plant.live && plant.table.operates;
const acknowledge = (alarm) => act("acknowledge", { alarm: alarm.alarm, event: alarm.id });
const unacknowledged = () => plant.annunciated().filter((alarm) => !alarm.acknowledged);

let rows = new Map();

$("#acknowledge-all").onclick = () => unacknowledged().forEach(acknowledge);

plant.on("table", () => (rows = new Map()));
plant.on("change", () => {
  const calling = plant.annunciated();
  const listed = plant.live ? [...calling, ...[...plant.alarms.values()].filter((alarm) => alarm.shelved)] : [];
  if (listed.some(({ alarm, onset }) => rows.get(alarm)?.onset !== onset)) settle($("#alarm-actions"), SETTLE_MS);
  rows = new Map(listed.map((alarm) => [alarm.alarm, rows.get(alarm.alarm) ?? alarmRow(alarm)]));
  arrange(list, [...rows.values()].map(({ element }) => element));
  listed.forEach((alarm, place) => rows.get(alarm.alarm).show(alarm, place));

  const none = isShutDown() ? "No alarms, but the plant is shut down, which suppresses some" : "No alarms";
  setText($("#alarm-list .empty"), listed.length ? "" : plant.live ? none : "Unknown: there is no connection");
  const count = $("#alarm-count");
  setText(count, calling.length ? String(calling.length) : "");
  count.className = `count ${calling.length ? priority(calling[0].severity).name : ""}`;
  $("#acknowledge-all").hidden = !mayAct() || !unacknowledged().length;
});

function alarmRow({ alarm: name, severity, message }) {
  let alarm, seenAt;
  const button = (label, onclick) => html("button", { "aria-label": `${label} ${name}`, onclick }, label);
  const ack = button("Ack", () => (remark.focus(), acknowledge(alarm)));
  const remark = button("Comment", () => askComment(alarm));
  const shelve = button("Shelve", () => askShelf(alarm));
  const unshelve = button("Unshelve", () => act("unshelve", { alarm: name }));
  const [when, quote] = [html("small"), html("q")];
  const actions = html("div", { class: "actions" }, ack, remark, shelve, unshelve);
  const heading = html("div", {}, html("b", {}, name), when);
  const element = html("li", { "data-alarm": name }, priorityIcon(severity), heading, actions, html("p", {}, message, quote));

  function show(latest, place) {
    if (place !== seenAt || latest.onset !== row.onset || latest.shelved !== alarm.shelved) settle(actions, SETTLE_MS);
    [alarm, seenAt, row.onset] = [latest, place, latest.onset];
    const state = alarm.shelved ? "shelved" : !alarm.active ? "returned" : alarm.acknowledged ? "acknowledged" : "active";
    element.dataset.state = state;
    element.classList.toggle("unacknowledged", !alarm.acknowledged && !alarm.shelved);
    setText(when, alarm.shelved ? shelf(alarm) : `${moment(alarm.onset)} ${alarm.active ? state : "cleared"}`);
    when.title = `It came at plant time ${plantClock(alarm.onset_plant_time_s)}`;
    setText(quote, alarm.comment);
    ack.classList.toggle("unneeded", alarm.acknowledged || alarm.shelved);
    [quote.hidden, actions.hidden, shelve.hidden, unshelve.hidden] = [!alarm.comment, !mayAct(), alarm.shelved, !alarm.shelved];
  }

  const row = { element, show };
  return row;
}

function shelf({ shelved_until_s: until }) {
  if (until === null) return "suppressed";
  return `shelved until plant time ${plantClock(until)}, in ${duration(Math.max(0, until - plant.value("Sim.Time")))}`;
}

const comment = (alarm, text) => request("comment", { alarm: alarm.alarm, event: alarm.id, text });

function askComment(alarm) {
  const send = (_, text) => comment(alarm, text);
  ask({ title: `Comment on ${alarm.alarm}`, detail: alarm.message, verb: "Comment", label: "Comment", required: true, send });
}

function askShelf(alarm) {
  async function send(seconds, text) {
    if (text) await comment(alarm, text);
    await request("shelve", { alarm: alarm.alarm, seconds });
  }
  ask({ title: `Shelve ${alarm.alarm}`, detail: alarm.message, verb: "Shelve", durations: SHELVES_S, label: "Comment", send });
}
