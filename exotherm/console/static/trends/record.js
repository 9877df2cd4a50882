// What the trends show: a stretch of history from the journal, carried on live while it reaches up to now.
// Each tag has its lowest and highest value in every interval.

import { request } from "../core/link.js";
import { plant } from "../core/plant.js";

export const CLOCK = "Sim.Time";

export async function loadRecord(tags, seconds, end) {
  try {
    const record = await request("history", { tags: [CLOCK, ...tags.filter((tag) => tag !== CLOCK)], seconds, end });
    return { ...record, count: record.tags[CLOCK].low.length, problem: "" };
  } catch (error) {
    const empty = [CLOCK, ...tags].map((tag) => [tag, { low: [], high: [] }]);
    const record = { start: (end ?? plant.time) - seconds, step: seconds / 300, tags: Object.fromEntries(empty) };
    return { ...record, count: 300, problem: `No history: ${error.message}` };
  }
}

// A value stands until the next one comes, so intervals with no news of it are no gap.
export function extend(record) {
  const { step, count } = record;
  const passed = Math.max(0, Math.floor((plant.time - record.start) / step) - (count - 1));
  record.start += passed * step;
  for (const [name, pen] of Object.entries(record.tags)) {
    const value = plant.value(name);
    for (const [column, extreme] of [[pen.low, Math.min], [pen.high, Math.max]]) {
      column.splice(0, passed);
      while (column.length < count - 1) column.push(pen.standing === undefined ? value : pen.standing);
      column[count - 1] ??= value;
      if (value !== null) column[count - 1] = extreme(column[count - 1], value);
    }
    pen.standing = value;
  }
}

// The lowest and highest value in the interval that holds a time.
export function rangeAt(record, tag, time) {
  const index = Math.floor((time - record.start) / record.step);
  const { low, high } = record.tags[tag];
  return low[index] == null ? null : [low[index], high[index]];
}
