// The plant's latest events, and the story of this run that they tell. It emits "journal" when they change.

import { request } from "./link.js";
import { plant } from "./plant.js";
import { eventInWords } from "./wording.js";

const MOST_EVENTS = 2000;
const BATCH_MS = 100;
// Each kind of entry in the story, with its colour.
export const TONES = {
  Fault: "truth",
  Alarm: "high",
  Trip: "urgent",
  Noticed: "bad",
  Advised: "proposal",
  Proposed: "proposal",
  Approved: "proposal",
  Rejected: "muted",
  Wrote: "ink",
  Withdrew: "op",
  Noted: "op",
  Operator: "sp",
  Run: "op",
};

// Both lists are oldest first. `whole` says that the story goes back to the start of the run.
export const journal = { events: [], story: [], whole: false, problem: "" };

let known = new Map();
let batch;

plant.on("table", () => (known = new Map()));
plant.on("event", (event) => add([event]));
plant.on("live", () =>
  request("events").then(
    (events) => add(events, ""),
    (error) => add([], error.message),
  ),
);

function add(events, problem = journal.problem) {
  journal.problem = problem;
  for (const event of events) known.set(event.id, { ...event, text: eventInWords(event) });
  batch ??= setTimeout(tell, BATCH_MS);
}

function tell() {
  batch = undefined;
  journal.events = [...known.values()].sort((a, b) => a.time - b.time).slice(-MOST_EVENTS);
  known = new Map(journal.events.map((event) => [event.id, event]));
  const start = journal.events.findLastIndex(beginsRun);
  const entries = journal.events.slice(Math.max(start, 0)).map((event) => ({ ...event, kind: kindOf(event) }));
  // An alarm is told once for each time that it comes.
  const firsts = new Map(entries.toReversed().map((entry) => [`${entry.alarm} ${entry.onset}`, entry]));
  const isFirst = (entry) => !entry.alarm || firsts.get(`${entry.alarm} ${entry.onset}`) === entry;
  Object.assign(journal, { story: entries.filter((entry) => entry.kind && isFirst(entry)), whole: start >= 0 });
  plant.emit("journal");
}

const beginsRun = ({ kind, source, message }) => kind === "message" && source === "Sim" && message.includes("new run");

function kindOf(event) {
  const [module, item] = event.source.split(".");
  if (event.kind === "alarm") return event.active && !event.shelved && event.alarm !== "SIS.TRIP" && "Alarm";
  if (event.kind === "message") {
    if (module === "Supervisor") return Object.hasOwn(TONES, item) && item;
    if (module === "SIS") return event.severity >= 900 && "Trip";
    return module === "Truth" ? "Fault" : beginsRun(event) && "Run";
  }
  if (!event.accepted || module === "Sim" || ["supervisor", "interlock"].includes(event.user)) return false;
  const rulings = { "Supervisor.Approve": "Approved", "Supervisor.Reject": "Rejected", "Supervisor.Request": false };
  return rulings[event.source] ?? "Operator";
}
