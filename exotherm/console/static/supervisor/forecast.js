// The supervisor's predicted temperature bands, if nothing is done and under its proposal, against the trip limit.

import { axis, chart, drawTripLimit, font } from "../core/charts.js";
import { $, colour, setText } from "../core/dom.js";
import { duration, fixed, parsed, plantClock } from "../core/format.js";
import { plant } from "../core/plant.js";
import { age, secondsSince } from "./age.js";

const BANDS = ["hold", "proposal"];
const HEADROOM_K = 5;
const CURRENT_S = 5;
// Time runs on a square-root scale: a runaway takes seconds, and the recovery from it many minutes.
const TICKS = [1 / 30, 1 / 5, 8 / 15, 1];

let plot, drawn, forecast, origin, scale, trips;

export function showForecast(text, proposed) {
  const isNew = drawn !== text + proposed;
  drawn = text + proposed;
  if (isNew) forecast = parsed(text);
  $("#forecast").hidden = !forecast?.hold;
  if (!forecast?.hold) return;
  const [made, before] = [forecast.hold.time_s[0], origin];
  const current = secondsSince(made) <= CURRENT_S;
  origin = current ? "now" : plantClock(made);
  setText($("#forecast .age"), current ? "" : age(made));
  showRisk();
  if (isNew || origin !== before) draw({ hold: forecast.hold, proposal: proposed ? forecast.proposal : null });
}

// A band ends where most of its plants trip, which may be on the rate of rise and so below the limit.
const endsEarly = (band) => band && band.time_s.at(-1) - band.time_s[0] < 0.99 * forecast.horizon_s;

function showRisk() {
  const risk = plant.value("Supervisor.TripRisk");
  const left = forecast.hold.time_s.at(-1) - plant.value("Sim.Time");
  const when = risk > 0 && endsEarly(forecast.hold) ? `, likely ${left < 1 ? "at any moment" : `in ${duration(left)}`}` : "";
  setText($("#risk"), risk === null ? "" : `Trip risk if nothing is done: ${fixed(risk, 0)} %${when}`);
  $("#risk").classList.toggle("raised", risk > 0);
}

// The supervisor works in kelvin, and the operator in the unit of the plant's thermometer.
function thermometer() {
  const { name, from_kelvin: [scale, offset] = [1, 0] } = plant.symbols("instrument").find((each) => each.from_kelvin) ?? {};
  return { unit: name ? plant.table.tags[`${name}.PV`].unit : "K", of: (kelvin) => (kelvin == null ? null : kelvin * scale + offset) };
}

function draw(bands) {
  scale = thermometer();
  $("#forecast .key.proposal").hidden = !bands.proposal;
  const times = (bands.proposal?.time_s.length > bands.hold.time_s.length ? bands.proposal : bands.hold).time_s;
  const ahead = times.map((time) => Math.sqrt(time - times[0]));
  const columns = BANDS.flatMap((name) =>
    ["low", "high", "middle"].map((edge) => times.map((_, index) => scale.of(bands[name]?.[edge][index]))),
  );
  const end = ({ middle }) => [ahead[middle.length - 1], scale.of(Math.min(middle.at(-1), forecast.trip_k ?? Infinity))];
  trips = Object.values(bands).filter(endsEarly).map(end);
  if (plot) plot.setData([ahead, ...columns]);
  else plot = chart($("#forecast .plot"), options(), [ahead, ...columns]);
}

function options() {
  const line = (stroke, width) => ({ stroke, width, points: { show: false } });
  const whole = (s, unit) => (s < 120 ? Math.round(s) : Math.round(s / unit) * unit);
  const ticks = () => TICKS.map((share) => share * forecast.horizon_s).map((s) => whole(s, s < 7200 ? 60 : 1800));
  const temperatures = (_, low, high) => {
    const [limit, degree] = [scale.of(forecast.trip_k), scale.of(1) - scale.of(0)];
    return [Math.min(low, (limit ?? high) - 10 * degree) - 2 * degree, (limit ?? high) + HEADROOM_K * degree];
  };
  return {
    padding: [8, 20, 0, 0],
    cursor: { show: false },
    scales: {
      x: { time: false, range: (_, first, last) => [0, Math.max(last, Math.sqrt(forecast.horizon_s / 5))] },
      y: { range: temperatures },
    },
    axes: [
      axis({ size: 20, splits: () => [0, ...ticks()].map(Math.sqrt), values: () => [origin, ...ticks().map(duration)] }),
      axis({ size: 32, space: 22 }),
    ],
    series: [{}, ...BANDS.flatMap((name) => [line("transparent", 1), line("transparent", 1), line(colour(name), 2)])],
    bands: BANDS.map((name, index) => ({ series: [3 * index + 2, 3 * index + 1], fill: `${colour(name)}38` })),
    hooks: { draw: [(drawing) => drawTripLimit(drawing, scale.of(forecast.trip_k) ?? NaN, scale.unit, "right"), drawTrips] },
  };
}

function drawTrips(drawing) {
  const { ctx } = drawing;
  ctx.save();
  Object.assign(ctx, { fillStyle: colour("urgent"), textAlign: "left", textBaseline: "middle" });
  ctx.font = `bold ${font(Math.round(11 * devicePixelRatio))}`;
  for (const [ahead, temperature] of trips) {
    const [x, y] = [drawing.valToPos(ahead, "x", true), drawing.valToPos(temperature, "y", true)];
    ctx.beginPath();
    ctx.arc(x, y, 4 * devicePixelRatio, 0, 2 * Math.PI);
    ctx.fill();
    ctx.fillText("trips", x + 7 * devicePixelRatio, y + 4 * devicePixelRatio);
  }
  ctx.restore();
}
