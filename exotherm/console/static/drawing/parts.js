// What the drawing's symbols are made of.
//
// A symbol is { width, height, ports, parts, update }. A port is [side, at, inset]: lines reach that side of the symbol
// at that coordinate, or spread over that range of it, and go on into the symbol for `inset`.

import { setText, svg } from "../core/dom.js";
import { plant } from "../core/plant.js";

const context = document.createElement("canvas").getContext("2d");

export const path = (kind, d) => svg("path", { class: kind, d });

export const text = (kind, x, y, content = "") => svg("text", { class: kind, x, y }, content);

export function textWidth(content, pixels = 13.5, weight = 400) {
  context.font = `${weight} ${pixels}px ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(context.measureText(content).width);
}

export function showValue(element, name, unit = "") {
  setText(element, plant.shown(name) + unit);
  element.dataset.quality = plant.quality(name);
}
