// The top of the page: the plant's state, trip, reset and start-up, the banner, and logging in.

import { $, confirmed, setText } from "../core/dom.js";
import { brief, plantClock } from "../core/format.js";
import { call, connect, logOut } from "../core/link.js";
import { plant } from "../core/plant.js";
import { isShutDown, openLoops, shutValves, startUpSettings } from "../core/state.js";
import { bypassed } from "../logic/matrix.js";
import { sequenceInWords, sequencesIn } from "../logic/sequence.js";

const TRIP_VERBS = { close: "shuts", open: "opens fully", stop: "stops", start: "starts" };

const dialog = $("#login");
const form = $("form", dialog);
const listed = (valves) => valves.map(({ label }) => label).join(", ");

$("#trip").onclick = async () => {
  const effects = Object.entries(Object.assign({}, ...plant.table.logic.causes.map((cause) => cause.effects)));
  const label = (name) => plant.symbols("valve").find((valve) => valve.name === name)?.label ?? name;
  const told = Object.entries(TRIP_VERBS).map(([action, verb]) => {
    const moved = effects.filter(([, effect]) => effect === action).map(([name]) => label(name));
    return moved.length ? `It ${verb}: ${moved.join(", ")}. ` : "";
  });
  const detail = `${told.join("")}The trip latches until it is reset.`;
  if (await confirmed("Trip the plant?", detail, "Trip")) call("SIS.Trip");
};
$("#reset").onclick = () => call("SIS.Reset");
$("#start-up").onclick = async () => {
  const replaced = startUpSettings().filter(([tag, value]) => tag.endsWith(".SP") && plant.value(tag) !== value);
  const change = ([tag, value]) => `\n${tag} ${plant.shown(tag)} → ${plant.figure(tag, value)} ${plant.table.tags[tag].unit}`;
  const closes = `It closes ${openLoops().join(", ") || "the loops"}, and ramps to the design point.`;
  const detail = closes + (replaced.length ? ` These setpoints are replaced:${replaced.map(change).join("")}` : "");
  if (await confirmed("Start up?", detail, "Start up")) call("Startup.Begin");
};

$("#account").onclick = () => (plant.user ? logOut() : dialog.showModal());
$("[value=cancel]", form).onclick = () => dialog.close();
form.onsubmit = (event) => {
  event.preventDefault();
  setText($(".problem", form), "");
  connect({ user: form.elements.user.value, password: form.elements.password.value.trim() });
};

plant.on("refused", (reason) => {
  if (reason) setText($(".problem", form), reason);
  if (!dialog.open) dialog.showModal();
  form.elements.password.select();
});

plant.on("login", () => {
  if (!form.elements.password.value) return;
  form.reset();
  dialog.close();
});

plant.on("table", () => {
  if (plant.user) dialog.close();
  setText($("#user"), plant.user ?? "view only");
  setText($("#account"), plant.user ? "Log out" : "Log in");
  $("#safety").hidden = !plant.table.methods.includes("SIS.Trip");
});

function state() {
  if (!plant.live) return plant.loss ? ["lost", "No connection"] : ["idle", "Connecting"];
  if (plant.isShadow) return plant.value("Shadow.Doubtful") ? ["doubtful", "Shadow, in doubt"] : ["running", "Shadow"];
  if (plant.value("SIS.Tripped")) return ["tripped", "Tripped"];
  if (!plant.value("Sim.Started")) return ["idle", "Waiting"];
  const paused = plant.value("Sim.Speed") === 0;
  const [sequence] = sequencesIn("running");
  if (sequence && !paused) return ["running", `${sequence.name}: ${plant.shown(`${sequence.name}.Step`)}`];
  if (isShutDown()) return ["idle", paused ? "Shut down, paused" : "Shut down"];
  if (paused) return ["idle", "Paused"];
  if (plant.value("Startup.Active")) return ["running", "Starting up"];
  return shutValves().length ? ["idle", `Running, ${listed(shutValves())} shut`] : ["running", "Running"];
}

function banner() {
  if (!plant.live) return plant.loss ? ["lost", "No live data.", plant.loss] : [];
  if (plant.isShadow) {
    const tone = plant.value("Shadow.Doubtful") ? "lost" : "shadow";
    return [tone, `A read-only shadow of ${plant.value("Shadow.Source")}.`, plant.value("Shadow.Status")];
  }
  if (plant.value("SIS.Tripped")) {
    const next = plant.value("SIS.Permissive") ? "Reset, then start up." : "No reset while a cause stands.";
    return ["tripped", `Tripped. First out: ${plant.value("SIS.FirstOut")}.`, next];
  }
  const names = bypassed().map(({ name }) => name);
  if (names.length) return ["notice", `Bypassed: ${names.join(", ")}.`, "The Trips view says for how long."];
  const [held] = sequencesIn("held");
  if (held) return ["notice", `${held.name} is ${sequenceInWords(held.name)}.`, "Resume or abort it."];
  const forced = Object.keys(plant.readings).filter((name) => plant.quality(name) === "forced");
  if (forced.length) return ["forced", "Forced:", forced.join(", ")];
  if (!plant.value("Sim.Started")) return ["notice", "The plant waits for its interlock or supervisor.", ""];
  const ways = ["start up", ...plant.table.logic.sequences.map(({ name }) => `start ${name}`)].join(" or ");
  if (isShutDown()) return ["notice", `Shut down, with ${openLoops().join(", ")} in manual.`, `To run again, ${ways}.`];
  return [];
}

plant.on("change", () => {
  const [kind, label] = state();
  document.body.dataset.state = kind;
  setText($("#state"), label);
  const calling = plant.annunciated().filter((alarm) => !alarm.acknowledged).length;
  const title = `${calling ? `(${calling}) ` : ""}${label} · Exotherm`;
  if (document.title !== title) document.title = title;

  const [time, speed] = [plant.value("Sim.Time"), plant.value("Sim.Speed")];
  setText($("#clock"), time === null ? "?:??:??" : plantClock(time));
  setText($("#pace"), speed && speed !== 1 ? `${brief(speed)}×` : "");

  const [tone, headline = "", detail = ""] = banner();
  Object.assign($("#banner"), { hidden: !tone, className: tone ?? "" });
  setText($("#banner strong"), headline);
  setText($("#banner span"), detail);

  const tripped = plant.value("SIS.Tripped");
  $("#trip").disabled = !plant.mayCall("SIS.Trip") || (tripped && !plant.table.logic.has_matrix); // one cause may hold only some
  $("#reset").disabled = !plant.mayCall("SIS.Reset") || !tripped;
  // With every loop closed there is nothing to start, and it would only replace the operator's setpoints.
  $("#start-up").disabled = !plant.mayCall("Startup.Begin") || tripped || !(openLoops().length || plant.has("Startup.State"));
});
