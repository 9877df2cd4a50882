// Whether the plant is really running, from its loops and valves.

import { moduleOf } from "./format.js";
import { plant } from "./plant.js";

const SHUT_PERCENT = 0.5;

const isShut = ({ tag }) => plant.quality(tag) !== "uncertain" && (plant.value(tag) ?? 100) < SHUT_PERCENT;
const shutByTrip = () => plant.symbols("valve").filter(({ parts }) => parts.includes("close"));

// The modes and setpoints that a start-up writes, as [tag, value].
export const startUpSettings = () => plant.symbols("instrument").flatMap((each) => Object.entries(each.start_up));

export const openLoops = () =>
  startUpSettings().flatMap(([tag, mode]) => (tag.endsWith(".MODE") && plant.value(tag) !== mode ? moduleOf(tag) : []));

// Those that a trip would shut, if they all are shut already.
export function shutValves() {
  const valves = shutByTrip().filter(({ tag }) => tag);
  return valves.every(isShut) ? valves : [];
}

// As a trip leaves it, after the reset.
export function isShutDown() {
  if (!plant.live || plant.isShadow || plant.value("Controller.Active")) return false;
  if (plant.table.logic.sequences.some(({ name }) => ["running", "held"].includes(plant.shown(`${name}.State`)))) return false;
  const modes = startUpSettings().filter(([tag]) => tag.endsWith(".MODE"));
  const feeds = shutByTrip().filter(({ tag }) => tag && plant.has(`${moduleOf(tag)}.MODE`));
  if (!feeds.length) return modes.length > 0 && openLoops().length === modes.length;
  return feeds.every((valve) => isShut(valve) && openLoops().includes(moduleOf(valve.tag)));
}
