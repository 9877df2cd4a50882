// The supervisor's predicted temperature bands, if nothing is done and under its proposal, against the trip limit.

import { axis, chart, drawTripLimit, font } from "../core/charts.js";
import { $, colour } from "../core/dom.js";
import { parsed } from "../core/format.js";

const BANDS = ["hold", "proposal"];
const HORIZON_S = 900; // the gate's
const HEADROOM_K = 5;
// Time runs on a square-root scale: a runaway takes seconds, and the recovery from it a quarter of an hour.
const TICKS_S = [0, 15, 60, 180, 480, HORIZON_S];

let plot, drawn, tripK, trips;

// A band ends where most of its plants trip, which may be on the rate of rise and so below the limit.
export function showForecast(text, proposed) {
  if (drawn === text + proposed) return;
  drawn = text + proposed;
  const forecast = parsed(text);
  $("#forecast").hidden = !forecast?.hold;
  if (!forecast?.hold) return;
  const bands = { hold: forecast.hold, proposal: proposed ? forecast.proposal : null };
  $("#forecast .key.proposal").hidden = !bands.proposal;
  const times = (bands.proposal?.time_s.length > bands.hold.time_s.length ? bands.proposal : bands.hold).time_s;
  const ahead = times.map((time) => Math.sqrt(time - times[0]));
  const columns = BANDS.flatMap((name) =>
    ["low", "high", "middle"].map((edge) => times.map((_, index) => bands[name]?.[edge][index] ?? null)),
  );
  const endsEarly = (band) => band && Math.round(band.time_s.at(-1) - times[0]) < HORIZON_S;
  tripK = forecast.trip_k;
  trips = Object.values(bands).filter(endsEarly).map(({ middle }) => [ahead[middle.length - 1], middle.at(-1)]);
  if (plot) plot.setData([ahead, ...columns]);
  else plot = chart($("#forecast .plot"), options(), [ahead, ...columns]);
}

function options() {
  const line = (stroke, width) => ({ stroke, width, points: { show: false } });
  const label = (s) => (s === 0 ? "now" : s < 60 ? `${s} s` : `${s / 60} min`);
  return {
    padding: [8, 20, 0, 0],
    cursor: { show: false },
    scales: {
      x: { time: false, range: (_, first, last) => [0, Math.max(last, Math.sqrt(180))] },
      y: { range: (_, low) => [Math.min(low, tripK - 10) - 2, tripK + HEADROOM_K] },
    },
    axes: [
      axis({ size: 20, splits: TICKS_S.map(Math.sqrt), values: () => TICKS_S.map(label) }),
      axis({ size: 32, space: 22 }),
    ],
    series: [{}, ...BANDS.flatMap((name) => [line("transparent", 1), line("transparent", 1), line(colour(name), 2)])],
    bands: BANDS.map((name, index) => ({ series: [3 * index + 2, 3 * index + 1], fill: `${colour(name)}38` })),
    hooks: { draw: [(drawing) => drawTripLimit(drawing, tripK, "K", "right"), drawTrips] },
  };
}

function drawTrips(drawing) {
  const { ctx } = drawing;
  ctx.save();
  Object.assign(ctx, { fillStyle: colour("urgent"), textAlign: "left", textBaseline: "middle" });
  ctx.font = `bold ${font(Math.round(11 * devicePixelRatio))}`;
  for (const [ahead, kelvin] of trips) {
    const [x, y] = [drawing.valToPos(ahead, "x", true), drawing.valToPos(Math.min(kelvin, tripK), "y", true)];
    ctx.beginPath();
    ctx.arc(x, y, 4 * devicePixelRatio, 0, 2 * Math.PI);
    ctx.fill();
    ctx.fillText("trips", x + 7 * devicePixelRatio, y + 4 * devicePixelRatio);
  }
  ctx.restore();
}
