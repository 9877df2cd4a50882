// The supervisor's predicted temperature bands, if nothing is done and under its proposal, against the trip limit.

import { axis, chart, drawLimit } from "../core/charts.js";
import { $, colour } from "../core/dom.js";
import { brief, parsed } from "../core/format.js";

const BANDS = ["hold", "proposal"];
const HEADROOM_K = 3;

let plot, drawn, tripK;

export function showForecast(text, proposed) {
  if (drawn === text + proposed) return;
  drawn = text + proposed;
  const forecast = parsed(text);
  $("#forecast").hidden = !forecast?.hold;
  if (!forecast?.hold) return;
  const bands = { hold: forecast.hold, proposal: proposed ? forecast.proposal : null };
  $("#forecast .key.proposal").hidden = !bands.proposal;
  tripK = forecast.trip_k;
  // A band ends where its plants trip, so the longer one gives the times.
  const times = (bands.proposal?.time_s.length > bands.hold.time_s.length ? bands.proposal : bands.hold).time_s;
  const columns = BANDS.flatMap((name) =>
    ["low", "high", "middle"].map((edge) => times.map((_, index) => bands[name]?.[edge][index] ?? null)),
  );
  const data = [times.map((time) => time - times[0]), ...columns];
  if (plot) plot.setData(data);
  else plot = chart($("#forecast .plot"), options(), data);
}

function options() {
  const line = (name, width) => ({ stroke: width ? colour(name) : "transparent", width: width || 1, points: { show: false } });
  return {
    padding: [8, 16, 0, 0],
    cursor: { show: false },
    scales: {
      x: { time: false, range: (_, first, last) => [0, Math.max(last, 60)] },
      y: { range: (_, low) => [Math.min(low, tripK - 10) - 2, tripK + HEADROOM_K] },
    },
    axes: [axis({ size: 20, space: 50, incrs: [15, 30, 60, 120, 300], values: (_, times) => times.map((s) => `+${s} s`) }), axis({ size: 32, space: 22 })],
    series: [{}, ...BANDS.flatMap((name) => [line(name), line(name), line(name, 2)])],
    bands: BANDS.map((name, index) => ({ series: [3 * index + 2, 3 * index + 1], fill: `${colour(name)}38` })),
    hooks: { draw: [(drawing) => drawLimit(drawing, tripK, `trip ${brief(tripK)} K`, colour("urgent"))] },
  };
}
