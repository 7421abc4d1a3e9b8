// Numbers to colours. Each layer is a small canvas that a panel stretches into place.

export const [OUTSIDE_VOLUME, EXTRAPOLATED, MEASURED] = [0, 1, 2];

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

/** If `isUpdated`, what is extrapolated is hatched and what is measured is outlined. */
export function slice(image, { values: support }, { window, level }, isUpdated) {
  const { rows, columns, values } = image;
  const [gain, black] = [255 / window, level - window / 2];
  const period = Math.max(Math.round(columns / 48), 4);
  return paint(isUpdated ? "updated" : "static", image, (pixels) => {
    for (let row = 0, i = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++, i++) {
        const grey = clamp((values[i] - black) * gain);
        // Support is the updated slice's; the static one may still have data there.
        if (support[i] === OUTSIDE_VOLUME && (isUpdated || values[i] === OUTSIDE_HU)) {
          pixels[i] = NO_DATA;
        } else if (!isUpdated || support[i] === MEASURED) {
          pixels[i] = GREY[grey];
        } else if (
          (column > 0 && support[i - 1] === MEASURED) ||
          (column < columns - 1 && support[i + 1] === MEASURED) ||
          (row > 0 && support[i - columns] === MEASURED) ||
          (row < rows - 1 && support[i + columns] === MEASURED)
        ) {
          pixels[i] = EDGE;
        } else {
          const dim = ((grey * 5) >> 3) + ((row + column) % period ? 0 : 36);
          pixels[i] = rgba(dim, dim + 5, dim + 14);
        }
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
