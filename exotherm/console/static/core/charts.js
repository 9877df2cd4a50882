// What the trends and the forecast share of uPlot.

import { colour } from "./dom.js";

const font = (pixels) => `${pixels}px ${getComputedStyle(document.body).fontFamily}`;

export function axis(options = {}) {
  const grid = { stroke: colour("grid"), width: 1 };
  return { stroke: colour("muted"), font: font(11), grid, ticks: { show: false }, gap: 4, size: 38, space: 26, ...options };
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

export function drawLimit(plot, value, label, ink) {
  if (!(value >= plot.scales.y.min && value <= plot.scales.y.max)) return;
  const { ctx, bbox } = plot;
  const y = Math.round(plot.valToPos(value, "y", true)) + 0.5;
  ctx.save();
  ctx.strokeStyle = ctx.fillStyle = ink;
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([6 * devicePixelRatio, 3 * devicePixelRatio]);
  ctx.beginPath();
  ctx.moveTo(bbox.left, y);
  ctx.lineTo(bbox.left + bbox.width, y);
  ctx.stroke();
  ctx.font = font(Math.round(11 * devicePixelRatio));
  ctx.textAlign = "left";
  ctx.textBaseline = "bottom";
  ctx.fillText(label, bbox.left + 4 * devicePixelRatio, y - devicePixelRatio);
  ctx.restore();
}
