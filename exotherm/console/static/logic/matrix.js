// The cause-and-effect matrix, live: each cause with its inputs, its state and its bypass, and what it moves.

import { $, html, output, setText } from "../core/dom.js";
import { ask } from "../core/form.js";
import { duration, sentence, spaced } from "../core/format.js";
import { request } from "../core/link.js";
import { plant } from "../core/plant.js";
import { openFaceplate } from "../panels/faceplate.js";
import { deviceState, isDevice } from "./devices.js";

const EFFECTS = { close: "shut", open: "open", stop: "stop", start: "start" };
const BYPASSES_S = [60, 300, 600, 1800, 3600, 4 * 3600];

let updates = [];

plant.on("table", () => {
  const { causes } = plant.table.logic;
  const elements = [...new Set(causes.flatMap(({ effects }) => Object.keys(effects)))];
  updates = [];
  const heads = [html("th", {}, "Cause"), html("th", {}, "State"), elements.map(heading)];
  $("#matrix").replaceChildren(html("table", {}, html("tr", {}, heads), causes.map((cause) => row(cause, elements))));
});

plant.on("change", () => $("#matrix").hidden || updates.forEach((update) => update()));

export const bypassed = () => plant.table.logic.causes.filter(({ module }) => plant.value(`${module}.Bypassed`));

function heading(name) {
  const cell = html("th", { class: "element", scope: "col" }, html("span", {}, spaced(name)));
  const held = plant.has(`${name}.Tripped`) ? `${name}.Tripped` : "SIS.Tripped";
  updates.push(() => cell.classList.toggle("tripped", !!plant.value(held)));
  return cell;
}

// A plant with one latch has no tags for its causes, and names only the first.
function stateOf({ name, module }) {
  if (!plant.live) return "unknown";
  if (!plant.has(`${module}.Tripped`)) {
    return plant.value("SIS.FirstOut") === name ? "tripped" : plant.value("SIS.Bypassed") ? "bypassed" : "armed";
  }
  if (plant.value(`${module}.Tripped`)) return "tripped";
  if (plant.value(`${module}.Bypassed`) || plant.value("SIS.Bypassed")) return "bypassed";
  return plant.value(`${module}.Active`) ? "standing" : "armed";
}

function row(cause, elements) {
  const { name, module, condition, permissive, vote, delay_s: delay, latching, effects } = cause;
  const terms = [condition, vote, permissive && `while ${permissive}`, delay && `for ${duration(delay)}`, !latching && "no latch"];
  const [state, left] = [html("b"), html("small")];
  const effect = (element) => html("td", { class: effects[element] && "effect" }, EFFECTS[effects[element]]);
  const about = [sentence(name), inputs(condition).map(input), html("small", {}, terms.filter(Boolean).join(", "))];
  const element = html(
    "tr",
    { "data-cause": name },
    html("th", { scope: "row" }, about),
    html("td", {}, state, left, cause.bypass_s > 0 && bypassButton(cause)),
    elements.map(effect),
  );
  updates.push(() => {
    element.dataset.state = stateOf(cause);
    setText(state, element.dataset.state + (plant.value("SIS.FirstOut") === name ? " first" : ""));
    const seconds = plant.value(`${module}.Bypassed`) && plant.value(`${module}.BypassLeft`);
    setText(left, seconds ? `${duration(seconds)} left` : "");
  });
  return element;
}

// The tags that a condition names. A group of transmitters stands for its members.
function inputs(condition) {
  const { transmitters } = plant.table.logic;
  const members = (tag) => transmitters[tag.split(".")[0]]?.map((member) => `${member}.PV`) ?? tag;
  return [...new Set(condition.match(/[\w-]+\.\w+/g) ?? [])].flatMap(members).filter((tag) => plant.has(tag));
}

function input(tag) {
  const [module, value] = [tag.split(".")[0], output()];
  updates.push(() => {
    const isFlag = plant.table.tags[tag].kind === "flag" && plant.value(tag) !== null;
    setText(value, isFlag && isDevice(module) ? deviceState(module).words : plant.shown(tag));
    value.dataset.quality = plant.quality(tag);
  });
  return html("button", { class: "link", title: tag, "aria-label": tag, onclick: () => openFaceplate(module) }, value);
}

function bypassButton({ name, module, bypass_s: longest }) {
  const bypass = (seconds, reason) => request("call", { method: "SIS.Bypass", arguments: [name, seconds / 60, reason] });
  const begin = {
    title: `Bypass the trip on ${name}`,
    detail: "It cannot trip the plant until the bypass ends.",
    verb: "Bypass",
    durations: [...BYPASSES_S.filter((seconds) => seconds < longest), longest],
    required: true,
  };
  const end = { title: `End the bypass of ${name}`, detail: "If its cause stands, the plant then trips.", verb: "End it" };
  const onclick = () => ask({ ...(plant.value(`${module}.Bypassed`) ? end : begin), label: "Reason", send: bypass });
  const button = html("button", { onclick });
  updates.push(() => {
    setText(button, plant.value(`${module}.Bypassed`) ? "End" : "Bypass");
    button.ariaLabel = `${button.textContent} ${name}`;
    button.hidden = !plant.mayCall("SIS.Bypass");
  });
  return button;
}
