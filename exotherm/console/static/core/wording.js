// Events and faults as sentences.

import { brief, duration, parsed, plantClock, sentence, spaced } from "./format.js";
import { plant } from "./plant.js";

const signed = (size) => `${size < 0 ? "−" : "+"}${brief(Math.abs(size))}`;

const FAULTS = {
  change: (size, unit) => `changes by ${signed(size)} ${unit}`,
  drift: (size, unit) => `drifts by ${signed(size)} ${unit} a minute`,
  bias: (size, unit) => `reads ${brief(Math.abs(size))} ${unit} too ${size < 0 ? "low" : "high"}`,
  noise: (size, unit) => `is noisy, by ${brief(size)} ${unit}`,
  freeze: () => "is frozen",
  fail: () => "fails",
  stiction: (size) => `sticks, by ${brief(size)} % of its travel`,
  stuck: () => "is stuck",
  capacity: (size) => `passes ${brief(100 * size)} % of its flow`,
  leak: (size) => `leaks ${brief(size)} % of its flow`,
  slow_stroke: (size) => `takes ${brief(size)} times as long to stroke`,
  fail_open: () => "fails open",
  fail_shut: () => "fails shut",
  wrong_feedback: () => "gives the wrong feedback",
  broken_wire: () => "has a broken wire",
  motor_trip: () => "trips",
  loss: () => "is lost",
};

// From the plant's short form, as in "heat_transfer change -30 over 5 min".
export function faultInWords(text) {
  const [, name, kind, size, ramp = ""] = text.match(/^(\S+) (\S+)(?: ([-+.\de]+))?( over .*)?$/) ?? [];
  const target = plant.table.faultTargets[name];
  if (!target) return text;
  const subject = plant.has(`${name}.PV`) ? name : sentence(target.description || spaced(name));
  const words = FAULTS[kind]?.(Number(size), target.unit) ?? `${kind.replaceAll("_", " ")} ${size ?? ""}`.trim();
  return `${subject} ${words}${ramp}`;
}

// What a user did by calling a method, given its arguments. For an alarm's own methods, `owner` is the alarm.
const CALLS = {
  "SIS.Trip": () => "tripped the plant",
  "SIS.Reset": () => "reset the trip",
  "SIS.Attach": () => "connected",
  "SIS.Bypass": ([cause, minutes, reason]) => (minutes ? `bypassed the trip on ${cause} for ${minutes} min: ${reason}` : `ended the bypass of ${cause}`),
  "Sequence.Start": ([name]) => `started ${name}`,
  "Sequence.Hold": ([name]) => `put ${name} on hold`,
  "Sequence.Resume": ([name]) => `resumed ${name}`,
  "Sequence.Abort": ([name]) => `aborted ${name}`,
  "Startup.Begin": () => "started the plant up",
  "Supervisor.Approve": () => "approved the proposal",
  "Supervisor.Reject": () => "rejected the proposal",
  "Supervisor.Request": () => "asked the supervisor",
  "Supervisor.Attach": () => "connected",
  "Supervisor.Submit": () => "sent setpoints",
  "Force.Set": ([tag, value]) => `forced ${tag} to ${amount(tag, value)}`,
  "Force.Release": ([tag]) => `released ${tag}`,
  "Force.ReleaseAll": () => "released all forces",
  "Sim.Step": ([seconds]) => `stepped the plant by ${seconds} s`,
  "Sim.Inject": ([text]) => `injected a fault${parsed(text)?.target ? ` on ${parsed(text).target}` : ""}`,
  "Sim.ClearFault": ([target]) => `cleared a fault on ${target}`,
  "Sim.ClearFaults": () => "cleared the faults",
  "Sim.Load": ([text]) => (/^[\w-]+$/.test(text) ? `loaded the scenario ${text}` : "loaded a scenario"),
  "Sim.Snapshot": () => "took a snapshot",
  "Sim.Restore": () => "restored a snapshot",
  Acknowledge: (_, owner) => `acknowledged ${owner}`,
  AddComment: (_, owner) => `commented on ${owner}`,
  TimedShelve: ([ms], owner) => `shelved ${owner} for ${duration(ms / 1000)} of plant time`,
  OneShotShelve: (_, owner) => `shelved ${owner} until it clears`,
  Unshelve: (_, owner) => `unshelved ${owner}`,
  Enable: (_, owner) => `put ${owner} back in service`,
  Disable: (_, owner) => `took ${owner} out of service`,
};

function amount(name, value) {
  const tag = plant.has(name) && plant.table.tags[name];
  if (!tag || !["number", "boolean"].includes(typeof value)) return String(value);
  if (tag.kind === "flag") return value ? "on" : "off";
  return tag.states[value] ?? `${brief(Number(value))} ${tag.unit}`.trim();
}

function called({ source, new: given }) {
  const [, owner, command] = source.match(/^(.*)\.(.*)$/) ?? [];
  const key = [source, command].find((name) => Object.hasOwn(CALLS, name));
  if (key) return CALLS[key](given ?? [], owner);
  return `asked to: ${plant.table.calls[source] ?? source}${given?.length ? ` (${given.join(", ")})` : ""}`;
}

function wrote({ source, old, new: value, accepted }) {
  if (source === "Sim.Speed") return value ? `set the speed to ${value}×` : "paused the plant";
  return `set ${source} to ${amount(source, value)}${accepted ? `, from ${amount(source, old)}` : ""}`;
}

function alarmed(event) {
  const silence = event.retain ? "is shelved" : "is suppressed";
  const state = event.shelved ? silence : !event.active ? "has cleared" : event.acknowledged ? "is acknowledged" : "is active";
  return `${event.alarm} ${state}. ${event.active && !event.acknowledged ? event.message : ""}`.trim();
}

export function eventInWords(event) {
  if (event.kind === "alarm") return alarmed(event);
  if (event.kind === "message") {
    const [, verb, fault] = (event.source === "Truth.Faults" && event.message.match(/^(.*?): (.*)$/)) || [];
    if (fault) return `${verb}: ${faultInWords(fault)}.`;
    return event.message.replace(/(?<=^The twin resumed at )(\S+) s/, (_, seconds) => plantClock(seconds));
  }
  const refusal = event.accepted ? "" : ` That was refused: ${event.message.split(". Refused: ").at(-1)}`;
  return `The ${event.user} ${event.kind === "call" ? called(event) : wrote(event)}.${refusal}`;
}
