// The setpoints that the supervisor wants, and the operator's answer to them.

import { settle } from "../core/clicks.js";
import { $, setFolded, setText } from "../core/dom.js";
import { duration, sentence } from "../core/format.js";
import { call, write } from "../core/link.js";
import { plant } from "../core/plant.js";
import { age } from "./age.js";

const MODE = "Supervisor.Mode";
// New figures must be read before they can be approved. Those that replace others are easier to overlook.
const [FIRST_MS, REPLACED_MS] = [1000, 3000];
const RECENTLY_MS = 5000;
const MOST_LINES = 5;

const card = $("#proposal");
let shown = { id: null, seenAt: -Infinity, replacedAt: -Infinity };

$("#approve").onclick = () => call("Supervisor.Approve", shown.id);
$("#reject").onclick = () => call("Supervisor.Reject", shown.id);
$("#supervise").onclick = () => write(MODE, plant.table.tags[MODE].states.indexOf("supervised"));

plant.on("table", () => card.style.setProperty("--moves", Math.min(plant.table.movables.length, MOST_LINES)));

export function showProposal(proposal) {
  card.hidden = !proposal;
  setText($("#proposal-count"), proposal ? "1" : "");
  if (!proposal) return;
  const [id, now, supervised] = [String(proposal.id), performance.now(), plant.shown(MODE) === "supervised"];
  if (id !== shown.id && now - shown.seenAt < RECENTLY_MS) shown.replacedAt = now;
  const unread = now - shown.replacedAt < REPLACED_MS;
  if (id !== shown.id || supervised !== shown.supervised) settle($(".actions", card), unread ? REPLACED_MS : FIRST_MS);
  shown = { ...shown, id, supervised, seenAt: now };

  card.classList.toggle("pressing", !!proposal.urgent);
  const kind = `${proposal.urgent ? "urgent " : ""}${supervised ? "proposal" : "advice"}`;
  const source = proposal.source === "planner" ? "" : ` from the ${proposal.source}`;
  setText($("h3", card), unread ? "Changed: read it again" : sentence(kind) + source);
  const left = Math.max(0, proposal.expires_s - plant.value("Sim.Time"));
  setText($("header small", card), Number.isFinite(left) ? `expires in ${duration(left)}` : "");
  const move = ([tag, value]) => `${tag}  ${plant.shown(tag)} → ${plant.figure(tag, Number(value))} ${plant.table.tags[tag].unit}`;
  setText($(".moves", card), Object.entries(proposal.setpoints).filter(([tag]) => plant.has(tag)).map(move).join("\n"));
  const reason = sentence(String(proposal.reason ?? ""));
  const quoted = !proposal.verdict || reason.includes(proposal.verdict);
  setFolded($(".reason", card), quoted ? reason : `${reason}\nThe gate: ${proposal.verdict}`);
  setText($(".age", card), sentence(age(proposal.time_s)));
  $(".actions", card).hidden = !plant.mayCall("Supervisor.Approve");
  $("#approve").hidden = $("#reject").hidden = !supervised;
  $("#supervise").hidden = supervised;
}
