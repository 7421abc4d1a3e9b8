// Points are arrays: [x, y, z] in LPS mm, or [column, row] in pixels.

export const add = (a, b) => a.map((value, axis) => value + b[axis]);
export const subtract = (a, b) => a.map((value, axis) => value - b[axis]);
export const length = (vector) => Math.hypot(...vector);
const dot = (a, b) => a.reduce((sum, value, axis) => sum + value * b[axis], 0);

/** An image's place in the patient, from its 4x4 lps_from_pixel. */
export class Plane {
  constructor(matrix) {
    const column = (index) => matrix.slice(0, 3).map((row) => row[index]);
    [this.across, this.down, this.origin] = [column(0), column(1), column(3)];
    this.spacingMm = [length(this.across), length(this.down)];
  }

  toPatient([column, row]) {
    return this.origin.map((mm, axis) => mm + column * this.across[axis] + row * this.down[axis]);
  }

  /** The nearest place in the plane. A calibration may leave its axes slightly skew. */
  toPixel(point) {
    const { across, down } = this;
    const offset = subtract(point, this.origin);
    const [aa, ad, dd] = [dot(across, across), dot(across, down), dot(down, down)];
    const [a, d] = [dot(offset, across), dot(offset, down)];
    const determinant = aa * dd - ad * ad;
    return [(a * dd - d * ad) / determinant, (d * aa - a * ad) / determinant];
  }

  distanceMm(point) {
    return length(subtract(point, this.toPatient(this.toPixel(point))));
  }

  /** The canvas transform that takes the pixels of `other` to ours. */
  from(other) {
    const [origin, across, down] = [
      [0, 0],
      [1, 0],
      [0, 1],
    ].map((pixel) => this.toPixel(other.toPatient(pixel)));
    return new DOMMatrix([...subtract(across, origin), ...subtract(down, origin), ...origin]);
  }
}

/** The anatomical letters of a direction, strongest first. */
export function letters(direction, sign) {
  return direction
    .map((value, axis) => [(sign * value) / length(direction), ["LR", "PA", "SI"][axis]])
    .filter(([value]) => Math.abs(value) > 0.38)
    .sort(([a], [b]) => Math.abs(b) - Math.abs(a))
    .map(([value, pair]) => pair[value > 0 ? 0 : 1])
    .join("");
}

/** The pull-back field at a pixel of the slice, as guidance.proto defines a coarse grid. */
export function fieldAt({ field_grid_mm: grid, slice_hu: slice }, [column, row]) {
  const mm = [0, 0, 0];
  if (!grid) return mm;
  const nodes = (pixel, count, pixels) => {
    const place = Math.min(Math.max(((pixel + 0.5) * count) / pixels - 0.5, 0), count - 1);
    return [
      [Math.floor(place), 1 - (place % 1)],
      [Math.ceil(place), place % 1],
    ];
  };
  for (const [y, weightY] of nodes(row, grid.rows, slice.rows)) {
    for (const [x, weightX] of nodes(column, grid.columns, slice.columns)) {
      for (const axis of [0, 1, 2]) {
        mm[axis] += weightY * weightX * grid.values[(y * grid.columns + x) * 3 + axis];
      }
    }
  }
  return mm;
}
