// The symbols of process units, valves, and the streams that enter and leave.

import { setText, svg } from "../core/dom.js";
import { plant } from "../core/plant.js";
import { path, showValue, text, textWidth } from "./parts.js";

const LONGEST_LINE = 12;
const AGITATOR = "M60 0V92M60 136V180M60 180L40 174V186L80 174V186Z";

// The liquid stands as high as the tank's level instrument says, if it has one.
function showLevel(liquid, tag) {
  const full = tag ? (plant.value(tag) ?? 0) / (plant.table.tags[tag].unit === "%" ? 100 : 1) : 1;
  liquid.style.clipPath = `inset(${Math.round(100 * Math.max(0, 1 - full))}% 0 0) fill-box`;
}

// A tank with no fittings.
function drum({ name, tag }) {
  const width = Math.max(64, textWidth(name, 13.5, 700) + 16);
  const liquid = svg("rect", { class: "liquid", x: 1, y: 1, width: width - 2, height: 108, rx: 13 });
  return {
    width,
    height: 110,
    ports: { in: ["WEST", [14, 50]], utility: ["WEST", [56, 96]], inside: ["EAST", [12, 44], 12], out: ["EAST", 94] },
    parts: [svg("rect", { class: "vessel", width, height: 110, rx: 14 }), liquid, text("tagname", width / 2, 66, name)],
    update: () => showLevel(liquid, tag),
  };
}

function stirredTank({ name, label, parts, tag }, ports) {
  if (!parts.length) return drum({ name, tag });
  const has = (part) => parts.includes(part);
  const wall = has("jacket") ? 0 : 10;
  const liquid = path("liquid", "M11 56H109V186C109 201 84 207 60 207S11 201 11 186Z");
  return {
    width: 120,
    height: 230,
    ports: {
      in: ["WEST", [52, 84], 10],
      utility: ["WEST", [140, 190], wall],
      vent: ["EAST", 48, 10],
      headspace: ["EAST", 62, 22],
      inside: ["EAST", [82, 150], 30],
      jacket: ["EAST", 176, 5],
      out: ["EAST", 226, 60],
    },
    parts: [
      ports.includes("out") && path("process", "M60 200V228"),
      has("jacket") && path("jacket", "M0 92H120V190C120 210 90 218 60 218S0 210 0 190Z"),
      path("vessel", "M10 46C10 30 36 26 60 26S110 30 110 46V186C110 202 84 208 60 208S10 202 10 186Z"),
      liquid,
      has("coil") && path("utility", "M10 140H30L18 148L30 156L18 164L30 172L18 180L30 188H10"),
      has("relief") && path("equipment", "M30 29V18M22 18H38L30 8ZM30 8L40 2V14Z"),
      has("agitator") && path("equipment", AGITATOR),
      has("agitator") && !ports.includes("shaft") && [path("equipment", "M50 0H70V20H50Z"), text("small", 60, 15, "M")],
      text("tagname", 60, 110, name),
      text("small", 60, 127, label),
    ],
    update: () => showLevel(liquid, tag),
  };
}

function exchanger({ name }) {
  return {
    width: 130,
    height: 96,
    ports: {
      in: ["WEST", 26],
      out: ["EAST", 26],
      "hot in": ["WEST", 70],
      "hot out": ["EAST", 70],
      utility: ["SOUTH", [30, 100]],
      inside: ["EAST", 48, 10],
    },
    parts: [
      svg("rect", { class: "vessel", width: 130, height: 96, rx: 16 }),
      path("tap", "M0 26H130M0 70H30L42 60L54 80L66 60L78 80L90 60L100 70H130"),
      text("tagname", 65, 49, name),
    ],
  };
}

function column({ name }) {
  const trays = Array.from({ length: 12 }, (_, tray) => `M${tray % 2 ? 0 : 12} ${104 + 15 * tray}h48`);
  return {
    width: 110,
    height: 350,
    ports: {
      reflux: ["WEST", 72],
      in: ["WEST", 186],
      utility: ["WEST", 300],
      top: ["EAST", 14, 4],
      drum: ["EAST", [24, 40], 14],
      inside: ["EAST", [120, 240], 60],
      sump: ["EAST", [292, 322], 62],
      bottom: ["EAST", 346, 80],
    },
    parts: [
      path("utility", "M30 46V14H66"),
      path("process", "M30 330V348"),
      svg("rect", { class: "vessel", x: 62, y: 4, width: 48, height: 40, rx: 12 }),
      svg("rect", { class: "vessel", y: 44, width: 60, height: 290, rx: 24 }),
      path("liquid", "M1 286H59V310A23 23 0 0 1 36 333H24A23 23 0 0 1 1 310Z"),
      path("tap", trays.join("")),
      text("tagname", 30, 92, name),
    ],
  };
}

// A unit that is given as its own equations.
function block({ name }) {
  const width = Math.max(110, textWidth(name, 13.5, 700) + 20);
  return {
    width,
    height: 150,
    ports: { in: ["WEST", 20], utility: ["WEST", [40, 140]], inside: ["EAST", [10, 140], 12] },
    parts: [svg("rect", { class: "vessel", width, height: 150, rx: 10 }), text("tagname", width / 2, 80, name)],
  };
}

function boundary({ label }, ports) {
  const width = textWidth(label) + 18;
  const entering = ports.includes("out");
  return {
    width,
    height: 20,
    ports: { out: ["EAST", 10], in: ["WEST", 10] },
    parts: [path("arrow", `M${entering ? width - 12 : 0} 3l13 7l-13 7Z`), text("stream", entering ? 0 : 18, 15, label)],
  };
}

function wrapped(label) {
  const lines = label.match(new RegExp(`\\S.{0,${LONGEST_LINE - 1}}(?=\\s|$)|\\S+`, "g")) ?? [];
  return lines.length > 2 ? [lines[0], `${lines[1]}…`] : lines;
}

// The bar is its command. One that a trip shuts or opens says so for as long as the trip stands.
function valve({ name, label, tag, parts: [onTrip] }) {
  const lines = wrapped(label);
  const width = Math.max(58, ...lines.map((line) => textWidth(line, 11.5)));
  const [middle, top] = [width / 2, tag || onTrip ? 76 : 52];
  const travel = svg("rect", { class: "travel", x: middle - 22, y: 41, width: 0, height: 5 });
  const position = text("small position", middle, 61);
  const body = svg(
    "g",
    {},
    path("equipment", `M${middle - 15} 18v18l30-18v18ZM${middle} 27V10m-11 0a11 9 0 0 1 22 0Z`),
    tag && [svg("rect", { class: "slot", x: middle - 22, y: 41, width: 44, height: 5 }), travel],
    position,
  );
  return {
    width,
    height: top + 13 * lines.length - 10,
    module: tag?.split(".")[0],
    description: label,
    ports: { in: ["WEST", 27, middle - 15], out: ["EAST", 27, middle - 15], signal: ["NORTH", middle, 1] },
    parts: [body, ...lines.map((line, row) => text("small fine", middle, top + 13 * row, line))],
    update() {
      const tripped = !!onTrip && !!plant.value(plant.has(`${name}.Tripped`) ? `${name}.Tripped` : "SIS.Tripped");
      body.classList.toggle("tripped", tripped);
      if (tripped) setText(position, onTrip === "close" ? "SHUT" : "OPEN");
      else if (tag) showValue(position, tag, " %");
      else setText(position, "");
      if (tag) travel.setAttribute("width", 0.44 * Math.max(0, plant.value(tag) ?? 0));
    },
  };
}

export const EQUIPMENT = { stirred_tank: stirredTank, exchanger, column, equations: block, boundary, valve };
