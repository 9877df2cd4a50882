// The instructor's panel: time, faults, scenarios and the truth.

import { settle } from "../core/clicks.js";
import { $, choices, confirmed, html, option, setText, toast } from "../core/dom.js";
import { duration, plantClock, spaced, typedNumber } from "../core/format.js";
import { call, write } from "../core/link.js";
import { plant } from "../core/plant.js";
import { faultInWords } from "../core/wording.js";

const SPEEDS = [[0, "Pause"], [1, "1×"], [5, "5×"], [20, "20×"], [60, "60×"]];
const STEP_S = 10;
const REPEAT_MS = 1000;
const MAX_FILE_BYTES = 1_000_000;

const fault = $("#fault").elements;
const scenario = $("#scenario").elements;
const markSpeed = choices($("#speeds"), SPEEDS, (speed) => write("Sim.Speed", speed));

plant.on("table", () => {
  const allowed = plant.table.methods.includes("Sim.Inject");
  $("#instructor").hidden = !allowed;
  $("#truth").checked = plant.showTruth &&= allowed;
  if (!allowed) return;
  const targets = Object.keys(plant.table.faultTargets);
  fault.target.replaceChildren(...targets.map((name) => option(name, spaced(name))));
  scenario.name.replaceChildren(...plant.table.scenarios.map((name) => option(name)));
  if (plant.table.scenarios.includes("demo")) scenario.name.value = "demo";
  offerKinds();
});

plant.on("change", () => {
  markSpeed(plant.value("Sim.Speed"), plant.mayWrite("Sim.Speed"));
  $("#instructor fieldset").disabled = !plant.live;
  const running = plant.value("Truth.Scenario");
  setText($("#running"), running === null ? "" : running || "No scenario");
  $("#running").title = running ?? "";
  const [list, faults] = [$("#faults"), schedule()];
  const lines = faults.length ? faults : [{ text: plant.live ? "none" : "unknown" }];
  const blank = () => html("li", {}, html("span"), html("button", { class: "link" }, "clear"));
  if (list.children.length !== lines.length) list.replaceChildren(...lines.map(blank));
  lines.forEach(({ text, waiting, what }, row) => {
    const [words, clear] = list.children[row].children;
    setText(words, text);
    Object.assign(clear, { hidden: !what, onclick: () => (settle(list, REPEAT_MS), call("Sim.ClearFault", ...what.split(" ", 2))) });
    list.children[row].className = waiting === undefined ? "" : waiting ? "waiting" : "active";
  });
});

// The faults that are active or still to come.
function schedule() {
  const now = plant.value("Sim.Time");
  return (plant.value("Truth.Schedule") || null)?.split("; ").map((entry) => {
    const [, what, from, to] = entry.match(/^(.*), from (\S+) s(?: to (\S+) s)?$/) ?? [];
    if (!what) return { text: entry, waiting: true };
    const waiting = Number(from) > now + 0.05;
    const start = waiting ? `in ${duration(from - now)}, at ${plantClock(from)}` : `since ${plantClock(from)}`;
    return { text: `${faultInWords(what)}, ${start}${to ? `, until ${plantClock(to)}` : ""}`, waiting, what };
  }) ?? [];
}

function offerKinds() {
  fault.kind.replaceChildren(...plant.table.faultTargets[fault.target.value].kinds.map((kind) => option(kind, kind.replaceAll("_", " "))));
  offerSize();
}

function offerSize() {
  const { unit } = plant.table.faultTargets[fault.target.value];
  const units = { drift: `${unit}/min`, noise: `σ, ${unit}`, stiction: "% travel", capacity: "0 to 1", leak: "% flow", slow_stroke: "times" };
  fault.size.hidden = !plant.table.sizedFaults.includes(fault.kind.value);
  fault.size.placeholder = fault.size.title = units[fault.kind.value] ?? unit;
  fault.over_min.hidden = fault.kind.value !== "change";
  fault.size.value = fault.over_min.value = "";
}

fault.target.onchange = offerKinds;
fault.kind.onchange = offerSize;

$("#fault").onsubmit = (event) => {
  event.preventDefault();
  const fields = { target: fault.target.value, kind: fault.kind.value };
  for (const { name, value } of [fault.size, fault.over_min, fault.for_min]) {
    if (value.trim()) fields[name] = typedNumber(value) ?? value; // the plant says what is wrong with anything else
  }
  const delay = typedNumber(fault.in_min.value.trim() || "0");
  if (delay === null || delay < 0) return toast("The delay takes a number of plant minutes, with no unit.");
  if (delay) fields.at_min = plant.value("Sim.Time") / 60 + delay;
  settle($("#fault"), REPEAT_MS);
  call("Sim.Inject", JSON.stringify(fields));
};

async function load(name, text) {
  const detail = "The plant starts a new run. The history stays.";
  if (await confirmed(`Load ${name}?`, detail, "Load")) call("Sim.Load", text);
}

$("#scenario").onsubmit = (event) => {
  event.preventDefault();
  load(scenario.name.value, scenario.name.value);
};

$("#choose-file").onclick = () => scenario.file.click();
scenario.file.onchange = () => {
  const [file] = scenario.file.files;
  if (file.size > MAX_FILE_BYTES) toast(`${file.name} is over 1 MB, which no scenario is.`);
  else {
    const reader = new FileReader(); // unlike File.text(), it honours a UTF-16 byte order mark
    reader.onload = () => load(file.name, reader.result);
    reader.readAsText(file);
  }
  scenario.file.value = "";
};

$("#step").onclick = () => call("Sim.Step", STEP_S);
$("#clear-faults").onclick = async () => {
  const waiting = schedule().filter((each) => each.waiting);
  const detail = `These have not begun yet, and are dropped too:\n${waiting.map(({ text }) => text).join("\n")}`;
  if (!waiting.length || (await confirmed("Clear all faults?", detail, "Clear"))) call("Sim.ClearFaults");
};
$("#truth").onchange = () => {
  plant.showTruth = $("#truth").checked;
  plant.emit("truth");
  plant.emit("change");
};
