// What the page knows of the plant. Panels read it here and listen for changes; only link.js fills it.

import { fixed } from "./format.js";

const listeners = {};

export const plant = {
  user: null,
  live: false,
  loss: "",
  time: 0,
  showTruth: false,
  readings: {},
  alarms: new Map(),
  table: null,

  on(kind, listener) {
    (listeners[kind] ??= []).push(listener);
  },

  // One panel's failure must not freeze the numbers in the others.
  emit(kind, detail) {
    for (const listener of listeners[kind] ?? []) {
      try {
        listener(detail);
      } catch (error) {
        reportError(error);
      }
    }
  },

  has(name) {
    return Object.hasOwn(this.table?.tags ?? {}, name);
  },

  // Null when it is Bad or the link is down, so that no panel can show a stale number.
  value(name) {
    return this.live ? (this.readings[name]?.[0] ?? null) : null;
  },

  quality(name) {
    const [value, status] = this.readings[name] ?? [];
    if (!this.live || !status) return "unknown";
    if (value === null) return "bad";
    if (status.replace("_", "") === "GoodLocalOverride") return "forced";
    return status.startsWith("Good") ? "good" : "uncertain";
  },

  shown(name) {
    const value = this.value(name);
    if (value === null) return this.quality(name) === "bad" ? "BAD" : "????";
    const tag = this.table.tags[name];
    if (tag.kind === "analog") return this.figure(name, value);
    return tag.kind === "flag" ? (value ? "yes" : "no") : (tag.states[value] ?? String(value));
  },

  // A value that is not at a limit is never rounded onto it.
  figure(name, value) {
    const { decimals, trips } = this.table.tags[name];
    const limits = [...this.limits(name), ...trips].filter((limit) => limit !== value);
    const hides = (places) => limits.includes(Number(value.toFixed(places)));
    return fixed(value, hides(decimals) ? decimals + 1 : decimals);
  },

  mayWrite(name) {
    return this.live && this.has(name) && this.table.tags[name].writable;
  },

  mayCall(method) {
    return this.live && this.table.methods.includes(method);
  },

  // It follows a real plant, which it cannot write to.
  get isShadow() {
    return this.has("Shadow.Source");
  },

  symbols(kind) {
    return this.table.units.flatMap(({ diagram }) => diagram.symbols).filter((symbol) => symbol.kind === kind);
  },

  limits(name) {
    return Object.values(this.table.alarms).flatMap((alarm) => (alarm.tag === name ? alarm.limits : []));
  },

  // Those that call on the operator: the active ones before those that have cleared, and most severe first.
  annunciated() {
    const calling = this.live ? [...this.alarms.values()].filter((alarm) => !alarm.shelved) : [];
    return calling.sort((a, b) => b.active - a.active || b.severity - a.severity || b.onset - a.onset);
  },
};
