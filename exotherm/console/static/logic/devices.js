// The state of discrete equipment, as its feedback tells it.

import { plant } from "../core/plant.js";

// `on` is null unless the feedback is clear.
export function deviceState(name) {
  const flag = (item) => plant.value(`${name}.${item}`);
  const marks = { fault: !!flag("Fault"), tripped: !!flag("Tripped") };
  const state = (on, words) => ({ on, words, ...marks });
  if (!plant.live) return state(null, "????");
  if (plant.has(`${name}.Running`)) return state(!!flag("Running"), flag("Running") ? "running" : "stopped");
  if (!plant.has(`${name}.ZSO`)) return { ...state(!!flag("PV"), flag("PV") ? "actuated" : "normal"), tripped: !!flag("PV") };
  if (flag("ZSO") === flag("ZSC")) return state(null, flag("ZSO") ? "unclear" : "between");
  return state(!!flag("ZSO"), flag("ZSO") ? "open" : "shut");
}

export const isDevice = (name) => plant.table.logic.devices.some((device) => device.name === name);

// The class of whatever shows it.
export const deviceClass = ({ on, fault, tripped }) => [on && "on", fault && "fault", tripped && "tripped"].filter(Boolean).join(" ");
