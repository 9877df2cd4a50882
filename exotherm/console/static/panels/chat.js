// A conversation with the supervisor's language model.

import { $, html, setText } from "../core/dom.js";
import { request } from "../core/link.js";
import { plant } from "../core/plant.js";

const form = $("#chat form");
const input = form.elements.question;
let conversation, busy;

function begin() {
  conversation = crypto.getRandomValues(new Uint32Array(2)).join("-");
  busy = false;
  $("#messages").replaceChildren();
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
  try {
    Object.assign(reply, { textContent: await request("ask", { question, conversation }), className: "answer" });
  } catch (error) {
    Object.assign(reply, { textContent: error.message, className: "failure" });
    input.value ||= question;
  }
  if (askedIn === conversation) busy = false;
  reply.scrollIntoView({ block: "nearest" });
};

$("#new-conversation").onclick = begin;
plant.on("table", begin);
plant.on("change", () => {
  input.disabled = !plant.mayCall("Supervisor.Request");
  $("button", form).disabled = input.disabled || busy;
  const hint = "Try “Why did you cut the feed?” or “Raise production by 5 %”. Its proposals go through the gate.";
  setText($("#chat .empty"), $("#messages li") ? "" : plant.user ? hint : "Log in to ask the supervisor.");
  $("#new-conversation").hidden = !$("#messages li");
});
