// Wiring, and the banner.

import { onPictureClick, removeTarget, startCaseControls } from "./case.js";
import { follow } from "./link.js";
import { Pictures } from "./pictures.js";
import { listTargets } from "./targets.js";
import { Trace } from "./trace.js";

const READOUT_MS = 250; // Digits that change with every frame cannot be read.
const CIRCLE = "M4 24a20 20 0 1 0 40 0a20 20 0 1 0-40 0";
// Each state has a shape of its own, and words for when the daemon gives no reason.
const STATES = {
  DEFORMED: [`${CIRCLE}M14 25l7 7l13-15`, "The updated slice follows the tissue"],
  RIGID_ONLY: ["M24 5L45 42H3zM24 19v11m0 6v.1", "Tissue motion is not shown"],
  NO_CONTACT: ["M6 42h36M24 32V6M14 16L24 6l10 10", "The probe is off the skin"],
  NOT_READY: [`${CIRCLE}M24 12v13l8 5`, ""],
  FROZEN: ["M6 6h36v36H6zM19 16v16M29 16v16", "The scanner's picture is not live"],
  INVALID: ["M16 4h16l12 12v16L32 44H16L4 32V16zM17 17l14 14m0-14L17 31", ""],
};

const element = (id) => document.getElementById(id);
const form = element("display");
const trace = new Trace(element("trace"));
const pictures = new Pictures((...click) => onPictureClick(shown, ...click));
let shown = null;
let readoutMs = 0;

function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

function showPictures() {
  const display = { overlay: form.elements.overlay.value };
  for (const slider of form.querySelectorAll("[type=range]")) display[slider.name] = +slider.value;
  if (shown) pictures.show(shown, display);
}

function show(update) {
  const isNewState = update.state !== shown?.state;
  if (update.case_id && update.case_id !== trace.caseId) {
    Object.assign(trace, { caseId: update.case_id, samples: [] });
  }
  shown = update;
  const [symbol, meaning] = STATES[update.state];
  if (isNewState) {
    document.body.dataset.state = update.state;
    element("symbol").setAttribute("d", symbol);
    write("state", update.state.replace("_", " "));
  }
  write("reason", update.reason || meaning);
  write("warnings", update.warnings.map((warning) => `▲ ${warning}`).join("   "));
  showPictures();
  trace.add(update);
  if (isNewState || performance.now() - readoutMs > READOUT_MS) showReadouts(update);
}

function showReadouts(update) {
  readoutMs = performance.now();
  trace.draw();
  write("force", update.force_n?.toFixed(1).replace(/^-0\.0$/, "0.0") ?? "–");
  write("rate", trace.rateHz.toFixed(0));
  write("age", update.ultrasound ? (1000 * update.age_s).toFixed(0) : "–");
  const sources = ["case", "volume", "calibration", "keyframe"]
    .filter((name) => update[`${name}_id`])
    .map((name) => `${name} ${update[`${name}_id`].split("/").at(-1).slice(0, 8)}`);
  write("provenance", [...sources, update.backend].filter(Boolean).join(" · "));
  const remove = (name) => removeTarget(update, name);
  listTargets(element("targets"), update.targets, pictures.slicePlane, remove);
}

form.oninput = () => {
  for (const output of form.querySelectorAll("output")) {
    output.value = output.previousElementSibling.value;
  }
  showPictures();
};
for (const preset of form.querySelectorAll("button")) {
  preset.onclick = () => {
    for (const [name, value] of Object.entries(preset.dataset)) form.elements[name].value = value;
    form.oninput();
  };
}

form.oninput();
follow(show);
startCaseControls();
