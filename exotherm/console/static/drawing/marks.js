// The mark of an alarm's priority, on the drawing and in the alarm list.

import { html, svg } from "../core/dom.js";
import { priority } from "../core/format.js";

const SHAPES = ["M-9-9H9V9H-9Z", "M0-11L11 9H-11Z", "M-11-8H11L0 12Z", "M0-11L11 0L0 11L-11 0Z"];

export function priorityMark(severity) {
  const { rank, name } = priority(severity);
  const mark = svg("g", { class: `mark ${name}` }, svg("path", { d: SHAPES[rank - 1] }));
  mark.append(svg("text", { y: [4, 6.5, 3, 4][rank - 1] }, rank), svg("title", {}, `${name} priority`));
  return mark;
}

export const priorityIcon = (severity) =>
  html("span", { class: "priority" }, svg("svg", { viewBox: "-12 -12 24 25" }, priorityMark(severity)));
