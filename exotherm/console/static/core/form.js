// The form for an action that takes a length of plant time, some words for the record, or both.

import { $, option, setText } from "./dom.js";
import { duration } from "./format.js";

const dialog = $("#form");
const form = $("form", dialog);

$("[value=cancel]", form).onclick = () => dialog.close();

// `send` is given the seconds and the words. If it fails, the form stays open with the reason.
export function ask({ title, detail, verb, durations = [], label, required, send }) {
  const { seconds, words, submit } = form.elements;
  form.reset();
  seconds.replaceChildren(...durations.map((each) => option(each, duration(each))));
  [seconds.parentElement.hidden, words.required] = [!durations.length, required];
  for (const [selector, text] of Object.entries({ h2: title, p: detail, "label span": label, ".problem": "" })) {
    setText($(selector, form), text);
  }
  setText(submit, verb);
  form.onsubmit = (event) => {
    event.preventDefault();
    const refused = (error) => setText($(".problem", form), error.message);
    send(Number(seconds.value), words.value).then(() => dialog.close(), refused);
  };
  dialog.showModal();
}
