// What the trends and the forecast share of uPlot.

import { colour } from "./dom.js";
import { brief } from "./format.js";

export const font = (pixels) => `${pixels}px ${getComputedStyle(document.body).fontFamily}`;

export function axis(options = {}) {
  const grid = { stroke: colour("grid"), width: 1 };
  const lettering = { stroke: colour("muted"), font: font(11), gap: 4, size: 38, space: 26 };
  return { ...lettering, grid, ticks: { show: false }, ...options };
}

// A chart that fills its container.
export function chart(container, options, data) {
  const size = () => ({ width: container.clientWidth || 300, height: container.clientHeight || 100 });
  const plot = new uPlot({ legend: { show: false }, ...size(), ...options }, data, container);
  const observer = new ResizeObserver(() => container.clientWidth && plot.setSize(size()));
  observer.observe(container);
  (plot.hooks.destroy ??= []).push(() => observer.disconnect());
  return plot;
}

export function drawTripLimit(plot, value, unit, side = "left") {
  if (!(value >= plot.scales.y.min && value <= plot.scales.y.max)) return;
  const { ctx, bbox } = plot;
  const y = Math.round(plot.valToPos(value, "y", true)) + 0.5;
  ctx.save();
  ctx.strokeStyle = ctx.fillStyle = colour("urgent");
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([6 * devicePixelRatio, 3 * devicePixelRatio]);
  ctx.beginPath();
  ctx.moveTo(bbox.left, y);
  ctx.lineTo(bbox.left + bbox.width, y);
  ctx.stroke();
  ctx.font = font(Math.round(11 * devicePixelRatio));
  ctx.textAlign = side;
  ctx.textBaseline = "bottom";
  const x = side === "left" ? bbox.left + 4 * devicePixelRatio : bbox.left + bbox.width;
  ctx.fillText(`trip ${brief(value)} ${unit}`, x, y - devicePixelRatio);
  ctx.restore();
}
