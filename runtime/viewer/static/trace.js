// The recent past: the force trace and the frame rate.

import { prepare } from "./panel.js";

const SPAN_MS = 20_000;
const GAP_MS = 500;
const RATE_MS = 2000;

export class Trace {
  samples = [];

  constructor(canvas) {
    this.canvas = canvas;
  }

  add({ force_n, ultrasound }) {
    const timeMs = performance.now();
    this.samples.push({ timeMs, forceN: force_n ?? null, isFrame: Boolean(ultrasound) });
    while (this.samples[0].timeMs < timeMs - SPAN_MS) this.samples.shift();
  }

  /** Frames shown a second. Heartbeats do not count. */
  get rateHz() {
    const sinceMs = performance.now() - RATE_MS;
    const frames = this.samples.filter(({ timeMs, isFrame }) => isFrame && timeMs > sinceMs);
    if (frames.length < 2) return 0;
    return (1000 * (frames.length - 1)) / (performance.now() - frames[0].timeMs);
  }

  draw() {
    const { pen, rem } = prepare(this.canvas);
    const nowMs = performance.now();
    const fullN = 10 * Math.ceil(Math.max(1, ...this.samples.map(({ forceN }) => forceN)) / 10);
    const [left, right] = [3.6 * rem, this.canvas.width - 0.8 * rem];
    const [top, bottom] = [0.7 * rem, this.canvas.height - rem];
    const heightOf = (forceN) => bottom - (forceN / fullN) * (bottom - top);
    pen.font = pen.font.replace(/^.*px/, `${0.9 * rem}px`);
    pen.textAlign = "right";
    for (const forceN of [0, fullN / 2, fullN]) {
      pen.fillStyle = "#27313d";
      pen.fillRect(left, heightOf(forceN), right - left, 1);
      pen.fillStyle = "#93a1b1";
      pen.fillText(`${forceN} N`, left - 0.5 * rem, heightOf(forceN));
    }
    pen.beginPath();
    let lastMs = -Infinity;
    for (const { timeMs, forceN } of this.samples) {
      const x = right - ((nowMs - timeMs) / SPAN_MS) * (right - left);
      if (forceN !== null) pen[timeMs - lastMs > GAP_MS ? "moveTo" : "lineTo"](x, heightOf(forceN));
      lastMs = forceN === null ? -Infinity : timeMs;
    }
    Object.assign(pen, { strokeStyle: "#7cb8f5", lineWidth: 0.14 * rem });
    pen.stroke();
  }
}
