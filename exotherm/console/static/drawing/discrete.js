// The symbols of on/off valves, motors, switches and the safety system's transmitters.

import { setText, svg } from "../core/dom.js";
import { plant } from "../core/plant.js";
import { deviceClass, deviceState } from "../logic/devices.js";
import { path, showValue, text, textWidth } from "./parts.js";

// What every device has: a shape that is filled while it is on, and its state in a word.
function device({ name, label }, shape, state) {
  const body = svg("g", { "data-device": name }, shape, state);
  function update() {
    const now = deviceState(name);
    body.setAttribute("class", deviceClass(now));
    setText(state, now.fault ? "FAULT" : now.words);
  }
  return { module: name, description: label, body, update };
}

function inLine(symbol, shape) {
  const width = Math.max(50, textWidth(symbol.name, 11.5, 700));
  const drawn = svg("g", { transform: `translate(${width / 2} 27)` }, path("equipment", shape));
  const { body, ...rest } = device(symbol, drawn, text("small fine position", width / 2, 65));
  const ports = { in: ["WEST", 27, width / 2 - 13], out: ["EAST", 27, width / 2 - 13] };
  return { ...rest, width, height: 68, ports, parts: [body, text("tagname fine", width / 2, 52, symbol.name)] };
}

const onOffValve = (symbol) => inLine(symbol, "M-13-8V8L13-8V8ZM0 0V-13M-7-13V-23H7V-13Z");

const pump = (symbol) => inLine(symbol, "M-13 0a13 13 0 1 0 26 0a13 13 0 1 0-26 0M-6-11L13 0L-6 11");

// It stands on its tank, whose top it reaches by a shaft.
function agitator(symbol) {
  const shape = [path("equipment", "M50 12H70V32H50Z"), text("small", 60, 27, "M")];
  const { body, ...rest } = device(symbol, shape, text("fine position", 76, 27));
  return { ...rest, width: 120, height: 32, ports: {}, parts: [body, text("name fine", 76, 14, symbol.name)] };
}

function contact(symbol) {
  const width = textWidth(symbol.name, 11.5, 700) + textWidth("actuated", 11.5, 700) + 20;
  const shape = svg("rect", { class: "box", width, height: 22, rx: 11 });
  const { body, ...rest } = device(symbol, shape, text("fine end position", width - 8, 15));
  const ports = { in: ["WEST", 11], out: ["EAST", 11] };
  return { ...rest, width, height: 22, ports, parts: [body, text("name fine", 8, 15, symbol.name)] };
}

// Redundant ones share a box.
function transmitters({ name, label, parts: members }) {
  const tag = plant.table.tags[`${members[0]}.PV`];
  const each = 6 + Math.max(...[tag.low, tag.high].map((end) => textWidth(end.toFixed(tag.decimals), 11.5, 700)));
  const width = 8 + Math.max(members.length * each, textWidth(`${name}  ${tag.unit}`, 11.5, 700) + 6);
  const values = members.map((_, place) => text("name fine", 7 + place * each, 29));
  const heading = [text("name fine", 7, 14, name), text("unit", width - 7, 14, tag.unit)];
  return {
    width,
    height: 35,
    module: name,
    description: label,
    ports: { in: ["WEST", 17], out: ["EAST", 17] },
    parts: [svg("rect", { class: "box", width, height: 35, rx: 3 }), heading, values],
    update: () => members.forEach((member, place) => showValue(values[place], `${member}.PV`)),
  };
}

export const DISCRETE = { "on/off valve": onOffValve, pump, agitator, switch: contact, transmitters };
