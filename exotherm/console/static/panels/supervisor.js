// What the supervisor thinks and wants. Its words, and a language model's, are only ever set as text.

import { $, choices, html, setText, tabs } from "../core/dom.js";
import { brief, fixed, parsed, sentence } from "../core/format.js";
import { call, write } from "../core/link.js";
import { plant } from "../core/plant.js";
import { showForecast } from "./forecast.js";

const MODE = "Supervisor.Mode";
const MEANINGS = {
  advisory: "It advises, and writes nothing.",
  supervised: "It writes only what you approve.",
  auto: "It writes what passes the gate.",
};
// A proposal that has just replaced another must not take the click that was meant for the first.
const SETTLE_MS = 500;

let markMode = () => {};
let modelRows = [];
let shown = { id: null, since: 0 };
let reviewText;

tabs($("#supervisor"));
$("#approve").onclick = () => call("Supervisor.Approve", shown.id);
$("#reject").onclick = () => call("Supervisor.Reject", shown.id);

plant.on("table", () => {
  const modes = plant.table.tags[MODE].states.map((state, number) => [number, sentence(state)]);
  markMode = choices($("#modes"), modes, (number) => write(MODE, number));
  const names = Object.keys(plant.table.tags).filter((name) => name.startsWith("Supervisor.Model"));
  modelRows = names.map((name) => [name, html("dd")]);
  $("#model").hidden = !names.length;
  const label = (name) => sentence(name.replace("Supervisor.Model", "").replace(/\B[A-Z]/g, " $&").toLowerCase());
  const term = (name) => html("dt", { title: plant.table.tags[name].description }, label(name) || "Model");
  $("#model dl").replaceChildren(...modelRows.flatMap(([name, value]) => [term(name), value]));
});

plant.on("change", () => {
  const attached = plant.value("Supervisor.Attached");
  // What a lost supervisor last said is history, and must not pass for its opinion now.
  const said = (item) => (attached && plant.value(`Supervisor.${item}`)) || "";
  markMode(plant.value(MODE), plant.mayWrite(MODE));
  setText($("#mode-meaning"), (plant.live && MEANINGS[plant.shown(MODE)]) || "");
  const absence = plant.live ? "No supervisor is attached. The setpoints hold." : "Unknown: there is no connection.";
  setText($("#status"), attached ? sentence(said("Status").replace(/^\w+: /, "")) : absence);
  paragraph("diagnosis", said("Diagnosis").replaceAll("_", " ").split("; ").map(sentence).join("\n"));
  paragraph("shutdown", said("Shutdown"));
  paragraph("action", said("Action").replace(/ \(exotherm approve \w+\)/, ""));
  for (const [name, value] of modelRows) {
    const figure = typeof plant.value(name) === "number" ? brief(plant.value(name)) : plant.shown(name);
    setText(value, attached ? `${figure} ${plant.table.tags[name].unit}` : "–");
  }
  const risk = attached && said("Forecast") ? plant.value("Supervisor.TripRisk") : null;
  setText($("#risk"), risk === null ? "" : `Trip risk if nothing is done: ${fixed(risk, 0)} %`);
  $("#risk").classList.toggle("raised", risk > 0);
  const proposal = parsed(said("Proposal"));
  showProposal(proposal?.id && proposal.setpoints ? proposal : null);
  showForecast(said("Forecast"), !!proposal);
  showReview(said("Review"));
});

function paragraph(id, text) {
  $(`#${id}`).hidden = !text;
  setText($(`#${id} p`), text);
}

function showProposal(proposal) {
  const card = $("#proposal");
  card.hidden = !proposal;
  $("#status").hidden = !!proposal;
  if (proposal) $("#action").hidden = true;
  setText($("#proposal-count"), proposal ? "1" : "");
  if (!proposal) return;
  if (String(proposal.id) !== shown.id) shown = { id: String(proposal.id), since: performance.now() };
  const supervised = plant.shown(MODE) === "supervised";
  card.classList.toggle("pressing", !!proposal.urgent);
  const kind = supervised ? "proposal" : "advice";
  setText($("h3", card), `${sentence(proposal.urgent ? `urgent ${kind}` : kind)} from the ${proposal.source}`);
  const left = Math.max(0, proposal.expires_s - plant.value("Sim.Time"));
  setText($("header small", card), Number.isFinite(left) ? `expires in ${fixed(left, 0)} s` : "");
  const move = ([tag, value]) =>
    `${tag}  ${plant.shown(tag)} → ${plant.has(tag) ? plant.figure(tag, Number(value)) : value} ${plant.table.tags[tag]?.unit ?? ""}`;
  setText($(".moves", card), Object.entries(proposal.setpoints).map(move).join("\n"));
  setText($(".reason", card), sentence(String(proposal.reason ?? "")));
  const quoted = !proposal.verdict || String(proposal.reason).includes(proposal.verdict);
  setText($(".verdict", card), quoted ? "" : `The gate: ${proposal.verdict}`);
  const allowed = plant.mayCall("Supervisor.Approve");
  $(".actions", card).hidden = !allowed || !supervised;
  $(".hint", card).hidden = !allowed || supervised;
  $("#approve").disabled = $("#reject").disabled = performance.now() - shown.since < SETTLE_MS;
}

function showReview(text) {
  if (text === reviewText) return;
  reviewText = text;
  const review = parsed(text);
  $("#review").hidden = !review;
  if (!review) return;
  setText($("#review h3 span"), String(review.status ?? ""));
  $("#review").dataset.status = review.status;
  setText($("#review p"), String(review.analysis ?? ""));
  $("#review ul").replaceChildren(...[review.recommendations ?? []].flat().map((item) => html("li", {}, String(item))));
}
