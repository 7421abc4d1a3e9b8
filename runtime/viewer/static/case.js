// The controls for a case. Questions are asked in place, so that nothing covers the pictures.

import { call, upload } from "./link.js";

const POLL_MS = 1000;
const PHASES = { BREATHING_PHASE_OUT: "breathed out", BREATHING_PHASE_IN: "breathed in" };

const element = (id) => document.getElementById(id);
const prompt = element("prompt");
const [message, progress, choices] = prompt.children;

const landmark = [..."LPS"].map((placeholder) => {
  const box = document.createElement("input");
  return Object.assign(box, { type: "number", step: "any", required: true, placeholder });
});

let status = null;
const offered = new Set(); // The volumes and LC2 results that this page has asked about.
let pointing = null; // Takes the clicks on the pictures during a known-point check.

function say(text, answers = {}, failed = false) {
  pointing = null;
  message.textContent = text;
  progress.hidden = true;
  prompt.classList.toggle("failed", failed);
  const buttons = Object.entries(answers).map(([textContent, onclick]) =>
    Object.assign(document.createElement("button"), { textContent, onclick }),
  );
  choices.replaceChildren(...buttons);
}

const ask = (text, answers) => say(text, { ...answers, Cancel: () => say("") });
const fail = (text) => say(text, {}, true);

async function run(doing, command, done) {
  say(doing);
  try {
    const reply = await command();
    if (typeof done === "string") say(done);
    else done(reply);
  } catch (error) {
    fail(`Not done: ${error.message}`);
  }
  await refresh();
}

const command = (done, ...request) => run("…", () => call(...request), done);

function load(files, series = "") {
  const advance = (fraction) => {
    message.textContent = fraction < 1 ? "Uploading the volume" : "Reading and checking the volume";
    progress.hidden = false;
    if (fraction < 1) progress.value = fraction;
    else progress.removeAttribute("value");
  };
  run(
    "Uploading the volume",
    () => upload(files, series, advance),
    (reply) => {
      if (reply.volume) return offerVolume(reply.volume, reply.patient || "The file names no patient");
      const list = document.createElement("select");
      list.append(...reply.series.map(({ key, description }) => new Option(description, key)));
      ask("Which series?", { Load: () => load(files, list.value) });
      choices.prepend(list);
    },
  );
}

function describe({ description, size, spacing_mm }) {
  const spacing = spacing_mm.map((mm) => +mm.toPrecision(3));
  const grid = `${size.join("×")} voxels of ${spacing.join("×")} mm`;
  return description ? `${description} · ${grid}` : grid;
}

function offerVolume(volume, patient = "Another client uploaded it") {
  offered.add(volume.volume_id);
  ask(`Is this the present patient's scan? ${patient} · ${describe(volume)}`, {
    "Use it": () => command("Take a keyframe next.", "confirm_volume", volume.volume_id),
  });
}

function describeKeyframe({ force_n, breathing_phase }) {
  const force = force_n === undefined ? "unknown force" : `${force_n.toFixed(1)} N`;
  return `${force}, ${PHASES[breathing_phase] ?? "breath unknown"}`;
}

function offerLc2(result) {
  offered.add(result.result_id);
  if (!result.acceptable) return fail(`LC2 has no usable result: ${result.reason}`);
  const size = `${result.shift_mm.toFixed(1)} mm and ${result.rotation_deg.toFixed(1)}°`;
  const gain = `${result.similarity_before.toFixed(2)} → ${result.similarity_after.toFixed(2)}`;
  ask(`LC2 proposes ${size}; similarity ${gain}`, {
    Accept: () => command("The correction is applied.", "accept_lc2", result.result_id),
  });
}

// Until a check has passed there may be no slice to click, so the landmark can be typed.
function checkKnownPoint() {
  const find = (cbctMm) => {
    ask("Click the same landmark in the ultrasound.", {});
    pointing = (panel, _, pixel) => {
      if (panel === "ultrasound") command(reportCheck, "check_known_point", cbctMm, ...pixel);
    };
  };
  ask("Type a landmark's place in the CBCT (LPS, mm), or click it in the static slice.", {
    Next: () =>
      landmark.every((box) => box.reportValidity()) && find(landmark.map((box) => +box.value)),
  });
  choices.prepend(...landmark);
  pointing = (panel, cbctMm) => panel === "static" && find(cbctMm);
}

function reportCheck({ passed, error_mm, tolerance_mm }) {
  const figures = `${error_mm.toFixed(1)} mm off, ${tolerance_mm} mm allowed`;
  say(`Check ${passed ? "passed" : "FAILED"}: ${figures}`, {}, !passed);
}

async function refresh() {
  const before = status;
  status = await call("status").catch(() => null);
  for (const button of document.querySelectorAll(".buttons button")) button.disabled = !status;
  if (!status) {
    element("summary").textContent = "no connection";
    return;
  }
  const { volume, keyframes, known_point, pending_volume, pending_lc2 } = status;
  element("summary").textContent = [
    volume ? `${keyframes} keyframe${keyframes === 1 ? "" : "s"}` : "no volume",
    status.keyframe && describeKeyframe(status.keyframe),
    volume && `point ${known_point ? (known_point.passed ? "checked" : "FAILED") : "not checked"}`,
    status.lc2_applied && "LC2 applied",
    volume && describe(volume),
  ]
    .filter(Boolean)
    .join(" · ");
  for (const id of ["keyframe", "sweep", "known-point", "run-lc2"]) element(id).disabled = !volume;
  element("undo-lc2").disabled = !status.lc2_applied;
  showSwitch("sweep", status.sweeping, "Finish sweep", "Start sweep");
  showSwitch("record", status.recording, "Stop recording", "Record");
  // Another client may have changed the volume, or left something to confirm.
  const isQuestionOpen = choices.childElementCount > 0;
  if (before && before.volume?.volume_id !== volume?.volume_id) {
    for (const box of landmark) box.value = "";
    element("breath").selectedIndex = 0;
    if (isQuestionOpen) say("");
  }
  if (isQuestionOpen || !progress.hidden) return;
  if (pending_volume && !offered.has(pending_volume.volume_id)) offerVolume(pending_volume);
  else if (pending_lc2 && !offered.has(pending_lc2.result_id)) offerLc2(pending_lc2);
}

function showSwitch(id, isOn, on, off) {
  element(id).textContent = isOn ? on : off;
  element(id).setAttribute("aria-pressed", isOn);
}

export function onPictureClick(update, panel, cbctMm, pixel) {
  if (pointing) return pointing(panel, cbctMm, pixel);
  if (!cbctMm) return fail("The tissue is not tracked now; set the target in the static CBCT.");
  let number = 1;
  while (update.targets.some(({ name }) => name === `T${number}`)) number++;
  command("", "set_target", `T${number}`, [cbctMm], update.volume_id);
}

export const removeTarget = (update, name) => command("", "set_target", name, [], update.volume_id);

export async function startCaseControls() {
  const actions = {
    "load-file": () => element("files").click(),
    "load-folder": () => element("folder").click(),
    tare: () => command("Force zeroed.", "tare"),
    keyframe: () => {
      const take = () => command("Keyframe taken.", "set_keyframe", element("breath").value);
      if (!status.keyframes) return take();
      ask("Does the tissue lie as it did in the scan? This replaces the plane's keyframe.", {
        Yes: take,
      });
    },
    sweep: () => {
      const done = status.sweeping ? "Sweep finished." : "Sweep slowly, in light contact.";
      command(done, "set_sweep", !status.sweeping);
    },
    "known-point": checkKnownPoint,
    "run-lc2": () => run("LC2 is running…", () => call("run_lc2"), offerLc2),
    "undo-lc2": () => command("The correction is taken back.", "undo_lc2"),
    record: () => command("", "set_recording", !status.recording),
    end: () =>
      ask("End the case? The volume, keyframes and targets are dropped.", {
        "End it": () => command("The case is ended.", "end_case"),
      }),
  };
  for (const [id, action] of Object.entries(actions)) element(id).onclick = action;
  for (const input of [element("files"), element("folder")]) {
    input.onchange = () => {
      if (input.files.length) load([...input.files]);
      input.value = "";
    };
  }
  for (;;) {
    await refresh();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
