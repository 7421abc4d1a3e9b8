// Numbers to colours. Each layer is a small canvas that a panel stretches into place.

const OUTSIDE_VOLUME = 0;
export const MEASURED = 2;

const OUTSIDE_HU = -1024;

const rgba = (red, green, blue, alpha = 255) => (alpha << 24) | (blue << 16) | (green << 8) | red;
const table = (colour) => Int32Array.from({ length: 256 }, (_, level) => rgba(...colour(level)));

function ramp(...stops) {
  return (level) => {
    const place = (level / 256) * (stops.length - 1);
    const [from, to] = stops.slice(Math.floor(place));
    return from.map((value, channel) => value + (to[channel] - value) * (place % 1));
  };
}

// Lightness rises along both ramps, so they read without colour vision.
export const MOTION = ramp([40, 50, 130], [30, 130, 170], [80, 200, 140], [250, 230, 80]);
export const STIFFNESS = ramp([40, 30, 120], [150, 50, 140], [240, 120, 70], [255, 240, 170]);
export const STIFFNESS_RANGE = 4; // The ramp runs from a quarter of the median to four times it.

const GREY = table((level) => [level, level, level]);
// Bright echoes show most, so that speckle does not muddy the CBCT.
const AMBER = table((level) => [255, 170, 60, (level * level) / 255]);
const MOTION_WASH = table((level) => [...MOTION(level), 80]);
const STIFFNESS_WASH = table((level) => [...STIFFNESS(level), 170]);
const dimmed = (lift) => table((level) => [0, 5, 14].map((tint) => 0.625 * level + tint + lift));
const [DIMMED, HATCHED] = [dimmed(0), dimmed(36)];
const NO_DATA = rgba(27, 20, 48);
const EDGE = rgba(95, 211, 179);
const clamp = (level) => (level < 0 ? 0 : level > 255 ? 255 : level | 0);

class Layer {
  canvas = document.createElement("canvas");

  paint({ rows, columns }, fill) {
    if (this.image?.width !== columns || this.image.height !== rows) {
      [this.canvas.width, this.canvas.height] = [columns, rows];
      this.image = new ImageData(columns, rows);
    }
    fill(new Int32Array(this.image.data.buffer));
    this.canvas.getContext("2d").putImageData(this.image, 0, 0);
    return this.canvas;
  }
}

const layers = {};
const paint = (name, shape, fill) => (layers[name] ??= new Layer()).paint(shape, fill);

export const ultrasound = (image) => lookUp("ultrasound", image, GREY);
export const tintedUltrasound = (image) => lookUp("tinted", image, AMBER);

function lookUp(name, image, colours) {
  const { values } = image;
  return paint(name, image, (pixels) => {
    for (let i = 0; i < pixels.length; i++) pixels[i] = colours[values[i]];
  });
}

let windowed = {};

/** The grey of each HU, indexed by its 16 bits. */
function greyOf({ window, level }) {
  if (windowed.window !== window || windowed.level !== level) {
    const grey = new Uint8Array(1 << 16);
    for (let hu = -32768; hu < 32768; hu++) {
      grey[hu & 0xffff] = clamp(((hu - level + window / 2) * 255) / window);
    }
    windowed = { window, level, grey };
  }
  return windowed.grey;
}

export function staticSlice(image, { values: support }, display) {
  const [{ values }, grey] = [image, greyOf(display)];
  return paint("static", image, (pixels) => {
    for (let i = 0; i < pixels.length; i++) {
      // Support is the updated slice's; the static one may still have data there.
      const isOutside = values[i] === OUTSIDE_HU && support[i] === OUTSIDE_VOLUME;
      pixels[i] = isOutside ? NO_DATA : GREY[grey[values[i] & 0xffff]];
    }
  });
}

/** What is extrapolated is dimmed and hatched, and what is measured is outlined. */
export function updatedSlice(image, { values: support }, display) {
  const [{ rows, columns, values }, grey] = [image, greyOf(display)];
  const period = Math.max(Math.round(columns / 48), 4);
  return paint("updated", image, (pixels) => {
    for (let row = 0, i = 0; row < rows; row++) {
      const [up, down] = [row > 0 ? -columns : 0, row < rows - 1 ? columns : 0];
      for (let column = 0, phase = row % period; column < columns; column++, i++) {
        if (++phase === period) phase = 0;
        const level = grey[values[i] & 0xffff];
        if (support[i] === MEASURED) pixels[i] = GREY[level];
        else if (support[i] === OUTSIDE_VOLUME) pixels[i] = NO_DATA;
        else if (
          support[column > 0 ? i - 1 : i] === MEASURED ||
          support[column < columns - 1 ? i + 1 : i] === MEASURED ||
          support[i + up] === MEASURED ||
          support[i + down] === MEASURED
        )
          pixels[i] = EDGE;
        else pixels[i] = phase ? DIMMED[level] : HATCHED[level];
      }
    }
  });
}

/** The size of the shift where it is measured, on the field's coarse grid, and its largest. */
export function motion({ field_grid_mm: grid, support }, fullScaleMm) {
  const { rows, columns, values } = grid;
  let largestMm = 0;
  const canvas = paint("motion", grid, (pixels) => {
    for (let row = 0, i = 0; row < rows; row++) {
      const start = Math.floor(((row + 0.5) * support.rows) / rows) * support.columns;
      for (let column = 0; column < columns; column++, i++) {
        const under = start + Math.floor(((column + 0.5) * support.columns) / columns);
        pixels[i] = 0;
        if (support.values[under] !== MEASURED) continue;
        const mm = Math.sqrt(values[3 * i] ** 2 + values[3 * i + 1] ** 2 + values[3 * i + 2] ** 2);
        largestMm = Math.max(largestMm, mm);
        pixels[i] = MOTION_WASH[clamp((255 * mm) / fullScaleMm)];
      }
    }
  });
  return { canvas, largestMm };
}

export function stiffness(compliance) {
  return paint("stiffness", compliance, (pixels) => {
    compliance.values.forEach((value, i) => {
      const softness = Math.log(Math.max(value, 1e-3)) / Math.log(STIFFNESS_RANGE);
      pixels[i] = Number.isNaN(value) ? 0 : STIFFNESS_WASH[clamp(128 * (1 - softness))];
    });
  });
}

export function paintLegend(canvas, colour) {
  const pixels = new Uint8ClampedArray(table(colour).buffer);
  canvas.getContext("2d").putImageData(new ImageData(pixels, 256), 0, 0);
}
