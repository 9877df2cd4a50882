// One press is one action, and it is the action that the operator saw.

const timers = new WeakMap();

// Its buttons take no click for a while. Unlike `disabled`, this leaves the keyboard's focus where it is.
export function settle(container, ms) {
  const mark = (state) => container.querySelectorAll("button").forEach((button) => (button.ariaDisabled = state));
  mark("true");
  clearTimeout(timers.get(container));
  timers.set(container, setTimeout(mark, ms, null));
}

function ignore(event) {
  event.preventDefault();
  event.stopPropagation();
}

function guard(event) {
  const button = event.target.closest("button");
  const again = event.detail > 1 && !event.target.closest("[data-repeatable]");
  if (button && (again || button.ariaDisabled === "true")) ignore(event);
}

addEventListener("click", guard, { capture: true });
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignore(event), { capture: true });
