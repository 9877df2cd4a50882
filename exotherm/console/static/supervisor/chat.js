// A conversation with the supervisor's language model.

import { $, html, setText } from "../core/dom.js";
import { parsed } from "../core/format.js";
import { request } from "../core/link.js";
import { plant } from "../core/plant.js";

const form = $("#chat form");
const input = form.elements.question;
const KEPT = "exotherm.conversation"; // it outlasts a reload of this tab
let conversation, busy;

function begin(kept) {
  conversation = kept?.conversation ?? crypto.getRandomValues(new Uint32Array(2)).join("-");
  busy = false;
  $("#messages").replaceChildren();
  for (const [kind, text] of kept?.messages ?? []) {
    if (kind === "waiting") say("failure", "The page was reloaded before the answer came.");
    else say(kind, text);
  }
  keep();
}

function keep() {
  const messages = [...$("#messages").children].map((message) => [message.className, message.textContent]);
  sessionStorage.setItem(`${KEPT}.${plant.user}`, JSON.stringify({ conversation, messages }));
}

function say(kind, text) {
  const message = html("li", { class: kind }, text);
  $("#messages").append(message);
  message.scrollIntoView({ block: "nearest" });
  return message;
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const [question, askedIn] = [input.value.trim(), conversation];
  if (!question || busy) return;
  [busy, input.value] = [true, ""];
  say("question", question);
  const reply = say("waiting", "Thinking…");
  keep();
  try {
    Object.assign(reply, { textContent: await request("ask", { question, conversation }), className: "answer" });
  } catch (error) {
    Object.assign(reply, { textContent: error.message, className: "failure" });
    input.value ||= question;
  }
  if (askedIn === conversation) busy = false;
  keep();
  reply.scrollIntoView({ block: "nearest" });
};

$("#new-conversation").onclick = () => begin();
plant.on("table", () => plant.user && begin(parsed(sessionStorage.getItem(`${KEPT}.${plant.user}`))));
plant.on("change", () => {
  input.disabled = !plant.mayCall("Supervisor.Request");
  $("button", form).disabled = input.disabled || busy;
  const hint = "Try “Why did you do that?” or “Raise production by 5 %”. Its proposals go through the gate.";
  setText($("#chat .empty"), $("#messages li") ? "" : plant.user ? hint : "Log in to ask the supervisor.");
  $("#new-conversation").hidden = !$("#messages li");
});
