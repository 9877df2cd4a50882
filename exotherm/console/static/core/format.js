// Numbers, times and names as an operator reads and types them.

export function fixed(value, places) {
  const text = value.toFixed(places);
  return (Number(text) === 0 ? text.replace("-", "") : text).replace("-", "−");
}

export const brief = (value) => String(Number(value.toPrecision(5)));

// Number() alone would read an empty field as 0. A lone comma is a decimal one, unless it could mark thousands.
export function typedNumber(text) {
  const plain = text.trim().replace("−", "-").replace(/^([+-]?\d*),(\d{1,2}|\d{4,})$|^([+-]?0),(\d+)$/, "$1$3.$2$4");
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : null;
}

const twoDigits = (number) => String(Math.floor(number)).padStart(2, "0");

export const plantClock = (s) => `${Math.floor(s / 3600)}:${twoDigits((s / 60) % 60)}:${twoDigits(s % 60)}`;

export function wallClock(seconds) {
  const time = new Date(seconds * 1000);
  return [time.getHours(), time.getMinutes(), time.getSeconds()].map(twoDigits).join(":");
}

export const day = (seconds) => new Date(seconds * 1000).toLocaleDateString("en-GB", { day: "numeric", month: "short" });

// With its day, unless that is today.
export const moment = (seconds) => (day(seconds) === day(Date.now() / 1000) ? "" : `${day(seconds)} `) + wallClock(seconds);

export function duration(s) {
  if (s < 120) return `${Math.round(s)} s`;
  return s < 7200 ? `${Math.round(s / 60)} min` : `${Number((s / 3600).toFixed(1))} h`;
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// SpecificEnergy and heat_transfer as words.
export const spaced = (name) => sentence(name.replaceAll("_", " ").replace(/(?<=[a-z])[A-Z](?=[a-z])/g, (c) => ` ${c.toLowerCase()}`));

export const moduleOf = (name) => name.split(".")[0];

// ISA-101 wants a priority told by shape and number as well as by colour.
export function priority(severity) {
  const rank = severity >= 900 ? 1 : severity >= 700 ? 2 : severity >= 500 ? 3 : 4;
  return { rank, name: ["urgent", "high", "medium", "low"][rank - 1] };
}

export function parsed(text) {
  try {
    const value = JSON.parse(text);
    return typeof value === "object" ? value : null;
  } catch {
    return null;
  }
}
