// The instructor's panel: time, faults, scenarios and the truth.

import { $, choices, confirmed, option, setText, toast } from "../core/dom.js";
import { sentence, typedNumber } from "../core/format.js";
import { call, write } from "../core/link.js";
import { plant } from "../core/plant.js";

const SPEEDS = [[0, "Pause"], [1, "1×"], [5, "5×"], [20, "20×"], [60, "60×"]];
const STEP_S = 10;
const MAX_FILE_BYTES = 1_000_000;

const fault = $("#fault").elements;
const scenario = $("#scenario").elements;
const markSpeed = choices($("#speeds"), SPEEDS, (speed) => write("Sim.Speed", speed));

plant.on("table", () => {
  const allowed = plant.table.methods.includes("Sim.Inject");
  $("#instructor").hidden = !allowed;
  $("#truth").checked = plant.showTruth &&= allowed;
  const targets = Object.keys(plant.table.faultTargets);
  fault.target.replaceChildren(...targets.map((name) => option(name, sentence(name.replaceAll("_", " ")))));
  scenario.name.replaceChildren(...plant.table.scenarios.map((name) => option(name)));
  offerKinds();
});

plant.on("change", () => {
  markSpeed(plant.value("Sim.Speed"), plant.mayWrite("Sim.Speed"));
  $("#instructor fieldset").disabled = !plant.live;
  const faults = plant.value("Truth.Faults");
  setText($("#faults"), faults || (plant.live ? "none" : "unknown"));
  $("#faults").classList.toggle("some", !!faults);
});

function offerKinds() {
  fault.kind.replaceChildren(...plant.table.faultTargets[fault.target.value].kinds.map((kind) => option(kind)));
  offerSize();
}

function offerSize() {
  const { unit } = plant.table.faultTargets[fault.target.value];
  const units = { drift: `${unit}/min`, noise: `σ, ${unit}`, stiction: "% travel", capacity: "0 to 1" };
  fault.size.hidden = ["freeze", "fail", "stuck"].includes(fault.kind.value);
  fault.size.placeholder = fault.size.title = units[fault.kind.value] ?? unit;
  fault.over_min.hidden = fault.kind.value !== "change";
  fault.size.value = fault.over_min.value = "";
}

fault.target.onchange = offerKinds;
fault.kind.onchange = offerSize;

$("#fault").onsubmit = (event) => {
  event.preventDefault();
  const fields = { target: fault.target.value, kind: fault.kind.value };
  for (const { name, value } of [fault.size, fault.over_min]) {
    if (value.trim()) fields[name] = typedNumber(value) ?? value; // the plant says what is wrong with anything else
  }
  call("Sim.Inject", JSON.stringify(fields));
};

async function load(name, text) {
  const detail = "The plant starts a new run from the design point. The history stays.";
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
$("#clear-faults").onclick = () => call("Sim.ClearFaults");
$("#truth").onchange = () => {
  plant.showTruth = $("#truth").checked;
  plant.emit("truth");
  plant.emit("change");
};
