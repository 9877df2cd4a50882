// What the supervisor thinks. Its words, and a language model's, are only ever set as text.

import { $, choices, html, setFolded, setText } from "../core/dom.js";
import { brief, parsed, sentence, spaced } from "../core/format.js";
import { journal } from "../core/journal.js";
import { write } from "../core/link.js";
import { plant } from "../core/plant.js";
import { age } from "./age.js";
import { showForecast } from "./forecast.js";
import { showProposal } from "./proposal.js";

const MODE = "Supervisor.Mode";
const MEANINGS = {
  advisory: "It advises, and writes nothing.",
  supervised: "It writes only what you approve.",
  auto: "It writes what passes the gate.",
};

let markMode = () => {};
let modelRows = [];
let reviewText;

plant.on("table", () => {
  const modes = plant.table.tags[MODE].states.map((state, number) => [number, sentence(state)]);
  markMode = choices($("#modes"), modes, (number) => write(MODE, number));
  const names = Object.keys(plant.table.tags).filter((name) => name.startsWith("Supervisor.Model"));
  modelRows = names.map((name) => [name, html("dd")]);
  $("#model").hidden = !names.length;
  const term = (name) => html("dt", { title: plant.table.tags[name].description }, spaced(name.replace("Supervisor.Model", "")));
  $("#model dl").replaceChildren(...modelRows.flatMap(([name, value]) => [term(name), value]));
});

plant.on("change", () => {
  const attached = plant.value("Supervisor.Attached");
  // What a lost supervisor last said is history, and must not pass for its opinion now.
  const said = (item) => (attached && plant.value(`Supervisor.${item}`)) || "";
  markMode(plant.value(MODE), plant.mayWrite(MODE));
  setText($("#mode-meaning"), (plant.live && MEANINGS[plant.shown(MODE)]) || "");
  const given = parsed(said("Proposal"));
  const proposal = given?.id && given.setpoints ? given : null;
  const absence = plant.live ? "No supervisor is attached. The setpoints hold." : "Unknown: there is no connection.";
  setText($("#status"), attached ? sentence(said("Status").replace(/^\w+: /, "")) : absence);
  $("#status").hidden = !!proposal;
  const trust = attached && plant.quality("Supervisor.Trust") === "good" ? plant.value("Supervisor.Trust") : null;
  $("#trust").hidden = trust === null;
  setText($("#trust b"), `${Math.round(trust)} %`);
  setFolded($("#trust"), sentence(said("TrustReason")));
  $("#shutdown").hidden = !said("Shutdown");
  setText($("#shutdown p"), said("Shutdown"));
  folded($("#diagnosis"), sentence(said("Diagnosis")));
  const action = attached && !proposal && journal.story.findLast(({ kind }) => kind === "Wrote");
  folded($("#action"), action?.text);
  setText($("#action .age"), age(action?.plant_time_s));
  for (const [name, value] of modelRows) {
    const figure = typeof plant.value(name) === "number" ? brief(plant.value(name)) : plant.shown(name);
    setText(value, attached ? `${figure} ${plant.table.tags[name].unit}` : "–");
  }
  showProposal(proposal);
  showForecast(said("Forecast"), !!proposal);
  showReview(said("Review"));
});

function folded(container, text) {
  container.hidden = !text;
  setFolded(container, text ?? "");
}

function showReview(text) {
  const [review, panel] = [parsed(text), $("#review")];
  panel.hidden = !review;
  if (!review) return;
  const outdated = review.status === "normal" && (plant.value("Supervisor.TripRisk") > 0 || !!plant.value("SIS.Tripped"));
  panel.classList.toggle("outdated", outdated);
  setText($(".age", panel), [age(review.time_s), outdated && "from before the present danger"].filter(Boolean).join(", "));
  if (text === reviewText) return;
  reviewText = text;
  setText($("h3 b", panel), String(review.status ?? ""));
  panel.dataset.status = review.status;
  setText($("p", panel), String(review.analysis ?? ""));
  $("ul", panel).replaceChildren(...[review.recommendations ?? []].flat().map((item) => html("li", {}, String(item))));
}
