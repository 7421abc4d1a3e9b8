// The three pictures of an update.

import { Plane, add, fieldAt, length } from "./geometry.js";
import * as layers from "./layers.js";
import { Panel } from "./panel.js";
import { drawTarget } from "./targets.js";

const ARROWS_ACROSS = 22;
const LEAST_ARROW_MM = 0.7;
const FULL_SCALES_MM = [5, 10, 20, 50, 100];
const RESCALE_MS = 30_000;

const element = (id) => document.getElementById(id);

export class Pictures {
  fullScaleMm = 10;
  scaleNeededMs = performance.now();

  /** `onClick(panel's name, point in the CBCT or null if unknown, pixel)`. */
  constructor(onClick) {
    for (const name of ["ultrasound", "static", "updated"]) {
      this[name] = new Panel(name, (plane, pixel) => {
        const point = plane.toPatient(pixel);
        onClick(name, name === "static" ? point : this.#inCbct(point), pixel);
      });
    }
  }

  show(update, display) {
    this.update = update;
    this.slicePlane = update.lps_from_pixel && new Plane(update.lps_from_pixel);
    this.fanPlane =
      update.ultrasound && update.lps_from_ultrasound && new Plane(update.lps_from_ultrasound);
    this.#showUltrasound(display.overlay);
    const { state, slice_hu, rigid_slice_hu, ultrasound } = update;
    const hasStatic = rigid_slice_hu && state !== "INVALID";
    this.tint = display.blend > 0 && this.fanPlane && layers.tintedUltrasound(ultrasound);
    if (hasStatic) this.#showSlice(this.static, rigid_slice_hu, display);
    else this.static.blank("No slice");
    // In other states this slice is the static one, which must not pass for updated.
    if (state === "DEFORMED") this.#showSlice(this.updated, slice_hu, display);
    else this.updated.blank(`Not updated\n${state.replace("_", " ")}`);
  }

  /** Through the field on screen, not the daemon's newest: that is what was pointed at. */
  #inCbct(point) {
    if (this.update.state !== "DEFORMED") return null;
    return add(point, fieldAt(this.update, this.slicePlane.toPixel(point)));
  }

  #showSlice(panel, image, display) {
    const { ultrasound, support, targets, expiresMs } = this.update;
    const { slicePlane, fanPlane } = this;
    const isUpdated = panel === this.updated;
    // Zoom is relative to the ultrasound's panel, and about its middle.
    const middleMm = fanPlane?.toPatient([ultrasound.columns / 2, ultrasound.rows / 2]);
    const view = middleMm
      ? [display.zoom * this.ultrasound.dotsPerMm, slicePlane.toPixel(middleMm)]
      : [];
    panel.begin(image, slicePlane, expiresMs, ...view);
    panel.draw((isUpdated ? layers.updatedSlice : layers.staticSlice)(image, support, display));
    if (this.tint) panel.draw(this.tint, ultrasound, fanPlane, display.blend / 100);
    for (const target of targets) drawTarget(panel, target, isUpdated);
    panel.annotate();
  }

  #showUltrasound(overlay) {
    const { update, ultrasound: panel } = this;
    this.#showLegend(overlay);
    if (!update.ultrasound) return panel.blank("No ultrasound");
    panel.begin(update.ultrasound, this.fanPlane, update.expiresMs);
    panel.draw(layers.ultrasound(update.ultrasound));
    if (overlay === "stiffness" && update.stiffness_grid) {
      panel.draw(layers.stiffness(update.stiffness_grid));
    }
    if (!this.fanPlane) return;
    if (update.state === "DEFORMED") {
      if (overlay === "field" && update.field_grid_mm) this.#showMotion();
      for (const target of update.targets) drawTarget(panel, target, true);
    }
    panel.annotate();
  }

  #showMotion() {
    const { update, slicePlane, ultrasound: panel } = this;
    const { support } = update;
    const { canvas, largestMm } = layers.motion(update, this.fullScaleMm);
    panel.draw(canvas, support, slicePlane);
    // The scale grows at once and shrinks late, so that colours keep their meaning.
    const neededMm = FULL_SCALES_MM.find((mm) => mm >= largestMm) ?? FULL_SCALES_MM.at(-1);
    if (neededMm >= this.fullScaleMm || performance.now() - this.scaleNeededMs > RESCALE_MS) {
      [this.fullScaleMm, this.scaleNeededMs] = [neededMm, performance.now()];
    }

    // Each arrow runs, true to scale, from where the tissue was to where it is.
    const arrows = new Path2D();
    const step = Math.ceil(support.columns / ARROWS_ACROSS);
    for (let row = step >> 1; row < support.rows; row += step) {
      for (let column = step >> 1; column < support.columns; column += step) {
        if (support.values[row * support.columns + column] !== layers.MEASURED) continue;
        const backMm = fieldAt(update, [column, row]);
        if (length(backMm) < LEAST_ARROW_MM) continue;
        const nowMm = slicePlane.toPatient([column, row]);
        const [[x, y], [fromX, fromY]] = [
          panel.toScreen(nowMm),
          panel.toScreen(add(nowMm, backMm)),
        ];
        const [angle, head] = [Math.atan2(fromY - y, fromX - x), 0.25 * panel.rem];
        for (const turn of [-0.5, 0.5]) {
          arrows.moveTo(x + head * Math.cos(angle + turn), y + head * Math.sin(angle + turn));
          arrows.lineTo(x, y);
        }
        arrows.lineTo(fromX, fromY);
      }
    }
    panel.stroke(arrows, "#ffffffd0", 0.06);
  }

  #showLegend(overlay) {
    const range = layers.STIFFNESS_RANGE;
    const [name, low, high, colours] = {
      field: ["shift since the scan", "0", `${this.fullScaleMm} mm`, layers.MOTION],
      stiffness: [
        this.update.stiffness_grid
          ? "relative stiffness"
          : "no stiffness: needs a press with force",
        `${range}× softer`,
        `${range}× stiffer`,
        layers.STIFFNESS,
      ],
      none: ["", "", ""],
    }[overlay];
    if (this.legend === name + high) return;
    this.legend = name + high;
    element("overlay-name").textContent = name;
    element("legend-low").textContent = low;
    element("legend-high").textContent = high;
    const canvas = element("legend").querySelector("canvas");
    canvas.hidden = !colours;
    if (colours) layers.paintLegend(canvas, colours);
  }
}
