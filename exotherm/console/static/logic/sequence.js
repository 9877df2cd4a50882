// A sequence: its steps, the one that it is in, and its commands.

import { confirmed, html, setText } from "../core/dom.js";
import { plantClock, sentence } from "../core/format.js";
import { call } from "../core/link.js";
import { plant } from "../core/plant.js";

// The states in which each command can be given.
const COMMANDS = { Start: ["idle", "complete", "aborted"], Hold: ["running"], Resume: ["held"], Abort: ["running", "held"] };

export const sequencesIn = (state) => plant.table.logic.sequences.filter(({ name }) => plant.shown(`${name}.State`) === state);

export function sequenceInWords(name) {
  const [state, step, cause] = ["State", "Step", "HeldBy"].map((item) => plant.shown(`${name}.${item}`));
  if (state === "held") return `held (${cause}) in ${step}`;
  return state === "running" ? `${step}, ${plantClock(plant.value(`${name}.StepTime`))}` : state;
}

// Its part of a faceplate, which `updates` keeps current.
export function sequenceBody({ name, description, steps }, updates) {
  const summary = html("p", { class: "summary" });
  const step = ({ name, actions, transition }) =>
    html("li", {}, html("b", {}, sentence(name)), html("small", {}, actions), html("small", {}, transition && `Goes on: ${transition}`));
  const list = html("ol", { class: "steps" }, steps.map(step));
  const command = ([verb, states]) => {
    const sure = () => !["Start", "Abort"].includes(verb) || confirmed(`${verb} ${name}?`, description, verb);
    const button = html("button", { onclick: async () => (await sure()) && call(`Sequence.${verb}`, name) }, verb);
    updates.push(() => (button.disabled = !plant.mayCall(`Sequence.${verb}`) || !states.includes(plant.shown(`${name}.State`))));
    return button;
  };
  updates.push(() => {
    setText(summary, sentence(sequenceInWords(name)));
    [...list.children].forEach((item, index) => (item.ariaCurrent = plant.value(`${name}.Step`) === index + 1 ? "step" : null));
  });
  return [summary, html("div", { class: "choices wide" }, Object.entries(COMMANDS).map(command)), list];
}
