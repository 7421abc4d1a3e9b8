// One picture, true to scale, with its marks.

import { letters } from "./geometry.js";

const RULER_MM = [1, 2, 5, 10, 20, 50, 100, 200];

/** Size a canvas to the screen's own pixels and clear it. Returns its context and 1 rem. */
export function prepare(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(document.documentElement);
  const rem = parseFloat(style.fontSize) * devicePixelRatio;
  pen.clearRect(0, 0, width, height);
  pen.font = `600 ${1.25 * rem}px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  pen.lineJoin = pen.lineCap = "round";
  return { pen, rem };
}

export class Panel {
  constructor(id, onClick) {
    this.canvas = document.querySelector(`#${id} .picture canvas`);
    this.absent = document.querySelector(`#${id} .absent`);
    this.canvas.onclick = ({ offsetX, offsetY }) => {
      if (!this.plane) return;
      const place = { x: offsetX * devicePixelRatio, y: offsetY * devicePixelRatio };
      const { x, y } = this.screenFromPixel.inverse().transformPoint(place);
      const { rows, columns } = this.image;
      if (x >= 0 && y >= 0 && x <= columns - 1 && y <= rows - 1) onClick(this.plane, [x, y]);
    };
  }

  blank(why) {
    prepare(this.canvas);
    this.plane = null;
    this.absent.textContent = why;
  }

  /** Fit `image`, or zoom in to `dotsPerMm` about `centre`. Without a plane, it has no scale. */
  begin(image, plane, expiresMs, dotsPerMm = 0, centre = [0, 0]) {
    Object.assign(this, prepare(this.canvas), { image, plane });
    this.absent.textContent = "";
    this.spacingMm = plane?.spacingMm ?? this.spacingMm ?? [1, 1];
    const { width, height } = this.canvas;
    const [acrossMm, downMm] = this.spacingMm;
    const fit = Math.min(width / (image.columns * acrossMm), height / (image.rows * downMm));
    this.dotsPerMm = Math.max(fit, dotsPerMm);
    const [column, row] = [image.columns, image.rows].map((size, axis) => {
      const shown = [width, height][axis] / (this.dotsPerMm * this.spacingMm[axis]);
      const [middle, slack] = [(size - 1) / 2, Math.max(size - shown, 0) / 2];
      return Math.min(Math.max(centre[axis], middle - slack), middle + slack);
    });
    this.screenFromPixel = new DOMMatrix()
      .translate(width / 2, height / 2)
      .scale(this.dotsPerMm * acrossMm, this.dotsPerMm * downMm)
      .translate(-column, -row);
    // The compositor runs this, so the picture goes even if this script hangs.
    this.fade?.cancel();
    const lifeMs = Math.max(expiresMs - performance.now(), 0);
    const timing = { duration: lifeMs, easing: "step-end", fill: "forwards" };
    this.fade = this.canvas.animate({ opacity: [1, 0] }, timing);
  }

  /** Stretch a layer over `image`, which lies in `plane`. */
  draw(layer, image = this.image, plane = this.plane, opacity = 1) {
    const { pen, screenFromPixel } = this;
    pen.save();
    pen.setTransform(screenFromPixel.multiply(plane ? this.plane.from(plane) : undefined));
    pen.globalAlpha = opacity;
    pen.drawImage(layer, -0.5, -0.5, image.columns, image.rows);
    pen.restore();
  }

  toScreen(pointMm) {
    const [x, y] = this.plane.toPixel(pointMm);
    const place = this.screenFromPixel.transformPoint({ x, y });
    return [place.x, place.y];
  }

  /** Marks have a dark edge, to show on bone as on air. */
  stroke(path, colour, widthRem = 0.12, dashed = false) {
    const { pen, rem } = this;
    pen.setLineDash(dashed ? [0.25 * rem, 0.35 * rem] : []);
    for (const [style, width] of [
      ["#000a", widthRem + 0.12],
      [colour, widthRem],
    ]) {
      Object.assign(pen, { strokeStyle: style, lineWidth: width * rem });
      pen.stroke(path);
    }
    pen.setLineDash([]);
  }

  write(text, x, y, textAlign = "center", fillStyle = "#e6ecf2") {
    const { pen, rem } = this;
    Object.assign(pen, { textAlign, fillStyle, strokeStyle: "#000c", lineWidth: 0.25 * rem });
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }

  /** Orientation letters and the scale bar. */
  annotate() {
    const { rem, plane, dotsPerMm } = this;
    const { width, height } = this.canvas;
    this.write(letters(plane.across, -1), 0.5 * rem, height / 2, "left");
    this.write(letters(plane.across, 1), width - 0.5 * rem, height / 2, "right");
    this.write(letters(plane.down, -1), width / 2, rem);
    this.write(letters(plane.down, 1), width / 2, height - rem);
    const mm = RULER_MM.findLast((size) => size * dotsPerMm < width / 4) ?? 1;
    const [left, low, tick] = [rem, height - rem, 0.3 * rem];
    this.stroke(new Path2D(`M${left} ${low - tick}v${tick}h${mm * dotsPerMm}v${-tick}`), "#e6ecf2");
    this.write(`${mm} mm`, left, low - 1.2 * rem, "left");
  }
}
