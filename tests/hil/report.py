"""The rig's findings as report.json and a self-contained report.html."""

import base64
import io
import json
import math
import os
import platform
from dataclasses import asdict
from html import escape

import numpy as np
from matplotlib.figure import Figure

from livecbct import __version__
from livecbct.files import write_atomically

_STATE_COLOURS = {
    "DEFORMED": "#009e73",
    "RIGID_ONLY": "#e69f00",
    "NO_CONTACT": "#56b4e9",
    "FROZEN": "#0072b2",
    "INVALID": "#d55e00",
    "NOT_READY": "#999999",
}
_STYLE = """
body { font: 15px system-ui, sans-serif; max-width: 62em; margin: 2em auto; color: #222 }
td, th { padding: .15em 1.4em .15em 0; text-align: left } img { max-width: 100% }
.miss { color: #b3261e; font-weight: bold }
"""


class Report:
    def __init__(self):
        self.about = {
            "livecbct": __version__,
            "judged on": f"{platform.machine()}, {os.cpu_count()} cores",
        }
        self._runs = []

    def add(self, suite, scenario, checks, records, memory_mb=()):
        """`memory_mb` holds (time_s, megabytes) pairs."""
        self._runs.append(
            {
                "suite": suite,
                "scenario": scenario.name,
                "summary": scenario.summary,
                "faults": [
                    (start_s, end_s, kind.value) for start_s, end_s, kind in scenario.faults
                ],
                "checks": [_check(check) for check in checks],
                "updates": [_update(record) for record in records],
                "memory_mb": list(memory_mb),
            }
        )

    def write(self, folder):
        worst = self._worst()
        content = {"version": 1, "about": self.about, "worst": worst, "runs": self._runs}
        write_atomically(folder / "report.json", json.dumps(content, allow_nan=False))
        page = [
            "<!doctype html><meta charset=utf-8><title>livecbct rig</title>",
            f"<style>{_STYLE}</style>",
            "<h1>livecbct rig</h1><p>The patient, the ultrasound and the forces are simulated.</p>",
            _table([(name, value) for name, value in self.about.items()]),
        ]
        for suite, checks in worst.items():
            page += [
                f"<h2>{escape(suite)}: the worst scenario for each figure</h2>",
                _checks(checks),
            ]
        for run in self._runs:
            title = escape(f"{run['suite']}, {run['scenario']}: {run['summary']}")
            page += [f"<h3>{title}</h3>", _plot(run), _checks(run["checks"])]
        write_atomically(folder / "report.html", "\n".join(page))

    def _worst(self):
        def badness(check):
            sign = 1 if check["bound"] == "at most" else -1
            return math.inf if check["value"] is None else sign * check["value"]

        suites = {}
        for run in self._runs:
            for check in run["checks"]:
                named = suites.setdefault(run["suite"], {}).setdefault(check["name"], [])
                named.append(check | {"scenario": run["scenario"]})
        return {
            suite: [max(same, key=badness) for same in named.values()]
            for suite, named in suites.items()
        }


def _check(check):
    """What never happened has no value."""
    value = float(check.value) if math.isfinite(check.value) else None
    return asdict(check) | {"value": value, "passed": bool(check.passed)}


def _update(record):
    row = {"time_s": record.time_s, "age_s": record.seen_s - record.time_s}
    if score := record.score:
        row["mean_mm"], row["static_mm"] = float(score.errors_mm.mean()), score.static_error_mm
        row["measured_p95_mm"], row["measured_share"] = score.measured_p95_mm, score.measured_share
    numbers = {name: round(value, 4) for name, value in row.items()}
    return numbers | {"state": record.state.name, "reason": record.reason}


def _checks(checks):
    rows = [
        (
            check["name"],
            "never" if check["value"] is None else f"{check['value']:.3g} {check['unit']}",
            f"{check['bound']} {check['limit']:g}",
            "met" if check["passed"] else "MISSED",
            check.get("scenario", ""),
        )
        for check in checks
    ]
    return _table(rows).replace("<td>MISSED", "<td class=miss>MISSED")


def _table(rows):
    cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in cells) + "</table>"


def _plot(run):
    def column(name):
        return np.array([update.get(name, np.nan) for update in run["updates"]])

    times_s, states = column("time_s"), column("state")
    others = {}
    if column("age_s").any():
        others["age, ms"] = (times_s, 1000 * column("age_s"))
    if run["memory_mb"]:
        others["memory, MB"] = np.transpose(run["memory_mb"])
    figure = Figure((10, 2.4 + 0.9 * len(others)), dpi=90)
    figure.subplots_adjust(0.07, 0.16, 0.8, 0.97)
    heights = [3] + [1.2] * len(others)
    axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for name, label, colour in (
        ("static_mm", "static CBCT, mean", "#999999"),
        ("measured_p95_mm", "measured region, p95", "#cc79a7"),
        ("mean_mm", "updated, mean", "#000000"),
    ):
        axes[0].plot(times_s, column(name), color=colour, label=label, linewidth=1)
    for state, colour in _STATE_COLOURS.items():
        if (at_s := times_s[states == state]).size:
            axes[0].plot(
                at_s, np.full(at_s.size, -0.3), "s", color=colour, label=state, markersize=3
            )
    for start_s, end_s, label in run["faults"]:
        axes[0].axvspan(start_s, end_s, color="#d55e00", alpha=0.12, label=label)
    axes[0].set_ylabel("error, mm")
    axes[0].legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
    for each, (label, (x, y)) in zip(axes[1:], others.items(), strict=True):
        each.plot(x, y, ".", markersize=2)
        each.set(ylabel=label, ylim=(0, 1.15 * y.max()))
    axes[-1].set_xlabel("time, s")
    png = io.BytesIO()
    figure.savefig(png, format="png")
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="Error and state against time" src="data:image/png;base64,{data}">'
