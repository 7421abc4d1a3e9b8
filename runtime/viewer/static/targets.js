// Planned targets and paths: on the pictures, and in the list.

import { length, subtract } from "./geometry.js";
import { MEASURED } from "./layers.js";

const IN_PLANE_MM = 2;
const NOW = "#ffe66d";

/** The largest shift along a target, as text. A guess is marked as one. */
function shift({ planned_mm, now_mm, support }) {
  if (!now_mm) return "–";
  const mm = Math.max(...now_mm.map((point, i) => length(subtract(point, planned_mm[i]))));
  return `${support.every((kind) => kind === MEASURED) ? "" : "≈ "}${mm.toFixed(1)} mm`;
}

function trace(panel, pointsMm, tip) {
  const places = pointsMm.map((point) => panel.toScreen(point));
  const path = new Path2D(`M${places.join("L")}`);
  path.addPath(new Path2D(`M${places.at(-1)}${tip}`));
  return path;
}

/** A ring where it was planned and, if `moved`, a cross where it is. Dashed off the plane. */
export function drawTarget(panel, target, moved) {
  const { rem, plane } = panel;
  const [r, arm] = [0.45 * rem, 0.55 * rem];
  const ring = `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
  const cross = `m${-arm} 0h${2 * arm}m${-arm} ${-arm}v${2 * arm}`;
  const isOff = target.planned_mm.some((point) => plane.distanceMm(point) > IN_PLANE_MM);
  const points = (moved && target.now_mm) || target.planned_mm;
  const isMoved = points !== target.planned_mm;
  panel.stroke(trace(panel, target.planned_mm, ring), isMoved ? "#fff9" : "#fff", 0.1, isOff);
  if (isMoved) panel.stroke(trace(panel, points, cross), NOW, 0.15, isOff);
  const [x, y] = panel.toScreen(points.at(-1));
  const label = [target.name, isMoved && shift(target), isOff && "off plane"].filter(Boolean);
  const side = x > 0.62 * panel.canvas.width ? -1 : 1;
  const colour = isMoved ? NOW : "#fff";
  panel.write(label.join("  "), x + 1.6 * side * rem, y, side > 0 ? "left" : "right", colour);
}

export function listTargets(list, targets, plane, remove) {
  // Rows are kept, since a button that is replaced every frame cannot be clicked.
  while (list.children.length > targets.length) list.lastChild.remove();
  targets.forEach((target, index) => {
    const row = list.children[index] ?? list.appendChild(document.createElement("li"));
    if (!row.firstChild) {
      row.append(...["b", "strong", "span", "button"].map((tag) => document.createElement(tag)));
      Object.assign(row.lastChild, { textContent: "×", ariaLabel: "Remove", title: "Remove" });
    }
    const [name, amount, note, button] = row.children;
    const offMm = plane ? plane.distanceMm(target.planned_mm.at(-1)) : 0;
    const isMeasured = target.support?.every((kind) => kind === MEASURED);
    name.textContent = target.name;
    amount.textContent = shift(target);
    if (!target.now_mm) note.textContent = "not tracked";
    else if (offMm > IN_PLANE_MM) note.textContent = `${offMm.toFixed(0)} mm off plane`;
    else note.textContent = isMeasured ? "measured" : "not measured";
    button.onclick = () => remove(target.name);
  });
}
