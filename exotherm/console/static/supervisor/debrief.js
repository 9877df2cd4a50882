// The run's timeline and trends as one HTML file, which needs nothing else to be read.

import { colour, html } from "../core/dom.js";
import { day, duration, plantClock, wallClock } from "../core/format.js";
import { TONES, journal } from "../core/journal.js";
import { plant } from "../core/plant.js";
import { pictures } from "../trends/panel.js";

const STYLE = `
  body { color: #1b2026; font: 15px/1.45 system-ui, sans-serif; margin: 2rem auto; max-width: 1040px; padding: 0 1rem; }
  figure { display: inline-block; margin: 0 1rem 1rem 0; }
  img { display: block; max-width: 100%; width: 500px; }
  table { border-collapse: collapse; }
  th, td { border-bottom: 1px solid #ddd; padding: 0.3rem 0.7rem; text-align: left; vertical-align: top; white-space: nowrap; }
  td:last-child { white-space: pre-wrap; }
  small { color: #59616b; display: block; }
  span::before { content: " ▼ "; }
  figcaption span::before { content: " ━ "; }
`;
const MILESTONES = {
  Noticed: "The supervisor first noticed something",
  Alarm: "The first alarm came",
  Advised: "The supervisor first advised a move",
  Proposed: "The supervisor first proposed a move",
  Approved: "A proposal was first approved",
  Wrote: "The supervisor first wrote setpoints",
  Operator: "An operator first acted",
  Trip: "The plant tripped",
};

export async function saveDebrief() {
  const { story } = journal;
  // Pictures are added in a document that is never shown: this page's security policy would not load them.
  const page = document.implementation.createHTMLDocument();
  const figure = ({ title, unit, pens, url }) => {
    const image = Object.assign(page.createElement("img"), { src: url, alt: title });
    const keys = pens.map(({ label, ink }) => html("span", { class: ink }, label));
    const element = page.createElement("figure");
    element.append(html("figcaption", {}, html("b", {}, `${title}, ${unit}`), keys), image);
    return element;
  };
  const began = `${day(story[0].time)} ${wallClock(story[0].time)}`;
  const told = [`From ${began}, to plant time ${plantClock(plant.value("Sim.Time"))}.`, plant.value("Truth.Scenario")];
  const heads = ["Plant time", "Time", "What", ""].map((head) => html("th", {}, head));
  page.body.append(
    html("h1", {}, `Debrief: ${plant.table.name}`),
    html("p", {}, told.filter(Boolean).join(" Scenario: "), journal.whole ? "" : " The earlier part of the run is left out."),
    html("ul", {}, milestones(story).map((text) => html("li", {}, text))),
    ...(await pictures(story[0].time)).map(figure),
    html("table", {}, html("tr", {}, heads), story.map(row)),
  );
  const inks = [...new Set([...Object.values(TONES), "pv"])].map((ink) => `.${ink}::before { color: ${colour(ink)}; }`);
  const head = `<!doctype html><html lang="en"><meta charset="utf-8"><title>Debrief</title><style>${STYLE}${inks.join("")}</style>`;
  const href = URL.createObjectURL(new Blob([head, page.body.outerHTML], { type: "text/html" }));
  html("a", { href, download: `debrief ${plant.table.name} ${began.replaceAll(":", ".")}.html` }).click();
  setTimeout(URL.revokeObjectURL, 60_000, href);
}

// Counted from the first true fault, for whoever may know of it.
function milestones(story) {
  const fault = story.find(({ kind }) => kind === "Fault");
  const later = story.slice(story.indexOf(fault) + 1);
  const firsts = later.filter((entry) => MILESTONES[entry.kind] && later.find(({ kind }) => kind === entry.kind) === entry);
  const delay = (entry) => (fault ? `, ${duration(entry.plant_time_s - fault.plant_time_s)} after the fault began` : "");
  return [
    ...(fault ? [`${plantClock(fault.plant_time_s)}: ${fault.text}`] : []),
    ...firsts.map((entry) => `${plantClock(entry.plant_time_s)}: ${MILESTONES[entry.kind]}${delay(entry)}.`),
    ...(story.some(({ kind }) => kind === "Trip") ? [] : ["The plant did not trip."]),
  ];
}

function row({ kind, text, time, plant_time_s }) {
  const [point, ...evidence] = text.split("\n");
  const cells = [
    plantClock(plant_time_s),
    wallClock(time),
    html("span", { class: TONES[kind] }, kind),
    [point, html("small", {}, evidence.join("\n"))],
  ];
  return html("tr", {}, cells.map((cell) => html("td", {}, cell)));
}
