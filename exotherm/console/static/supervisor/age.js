// Whatever the supervisor said at some moment shows how long ago that was, in plant time.

import { duration, plantClock } from "../core/format.js";
import { plant } from "../core/plant.js";

export const secondsSince = (time) => Math.max(0, plant.value("Sim.Time") - time);

export const age = (time) => (Number.isFinite(time) ? `at ${plantClock(time)}, ${duration(secondsSince(time))} ago` : "");
