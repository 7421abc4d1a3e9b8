"""The page in headless Chromium."""

import shutil
from contextlib import ExitStack

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from livecbct.calibration import Volume, write_volume
from livecbct.proto import State, Support, Target, pb
from livecbct.runtime.viewer import Viewer
from support.stand_in_daemon import SHIFT_MM, picture, serving
from support.waiting import wait_until

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
SIZE = 128
# Where a pixel of a square image lies in its panel's canvas.
PLACE = """(canvas, [column, row, size]) => {
  const side = Math.min(canvas.width, canvas.height);
  return {
    x: (canvas.width - side) / 2 + ((column + 0.5) * side) / size,
    y: (canvas.height - side) / 2 + ((row + 0.5) * side) / size,
  };
}"""
COLOUR = "(canvas, { x, y }) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
IS_BLANK = """(canvas) =>
  !canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean)"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def daemon():
    with serving() as daemon:
        daemon.update = lasting()
        yield daemon


@pytest.fixture
def page(browser, daemon):
    errors = []
    with browser.new_page(viewport={"width": 1280, "height": 720}) as page, ExitStack() as running:
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(running.enter_context(Viewer(daemon.address)).url)
        page.get_by_label("Zoom").fill("0.2")
        page.stop_viewer = running.close
        expect(page.locator("#state")).to_have_text("DEFORMED")
        yield page
    assert not errors


def lasting(**changes):
    """A picture that does not expire between a test's steps on a busy machine."""
    return picture(age_s=-60, **changes)


def show_an_expiring_picture(page, daemon):
    daemon.update = picture(reason="expiring")
    expect(page.locator("#reason")).to_have_text("expiring")


def canvas(page, panel):
    return page.locator(f"#{panel} .picture canvas")


def place(page, panel, column, row):
    size = SIZE // 2 if panel == "ultrasound" else SIZE
    return canvas(page, panel).evaluate(PLACE, [column, row, size])


def colour(page, panel, column, row):
    at = place(page, panel, column, row)
    return wait_until(lambda: (rgba := canvas(page, panel).evaluate(COLOUR, at))[3] and rgba[:3])


def click(page, panel, column, row):
    canvas(page, panel).click(position=place(page, panel, column, row))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def called(daemon):
    return wait_until(lambda: daemon.calls and daemon.calls.pop())


def test_the_pictures_follow_the_display_controls(page):
    expect(page.locator("#force")).to_have_text("4.5")
    red, _, blue = colour(page, "updated", 44, 44)
    assert red > blue, "the ultrasound is blended in amber"
    page.get_by_label("Ultrasound blend").fill("0")
    assert colour(page, "updated", 44, 44) == [127] * 3
    # The bright square has moved down by six rows since the scan.
    assert colour(page, "static", 80, 60) == [255] * 3
    assert colour(page, "updated", 80, 60) == [127] * 3
    assert colour(page, "static", 40, 10) == [127] * 3
    assert max(colour(page, "updated", 40, 10)) < 127, "what is extrapolated is dimmed"
    assert colour(page, "static", 3, 30) == colour(page, "updated", 3, 30) != [127] * 3
    press(page, "Bone")
    assert colour(page, "updated", 44, 44) == [76] * 3

    washes = []
    for overlay in ("Motion", "Stiffness", "Plain"):
        page.locator("#display").get_by_text(overlay).click()
        washes.append(tuple(colour(page, "ultrasound", 20, 21)))
    assert len(set(washes)) == 3 and washes[-1] == (120,) * 3


def test_orientation_letters_and_pixels_of_an_oblique_plane(page):
    letters, pixel = page.evaluate("""async () => {
      const { letters, Plane } = await import("./geometry.js");
      const plane = new Plane([[0.3, 0.1, 0, 5], [0, 0.4, 0, 6], [-0.4, 0, 1, 7]]);
      const directions = [[1, 0, 0], [0, 1, 0], [0, 0, 1], plane.across];
      const names = directions.flatMap((axis) => [letters(axis, 1), letters(axis, -1)]);
      return [names, plane.toPixel(plane.toPatient([12, 34]))];
    }""")
    assert letters == ["L", "R", "P", "A", "S", "I", "IL", "SR"]
    assert pixel == pytest.approx([12, 34])


def test_each_state_has_its_words_and_shape_and_only_deformed_is_updated(page, daemon):
    symbols = set()
    for state in State:
        reason = f"<b>{state.value}</b>"
        daemon.update = lasting(state=state, reason=reason, warnings=("no force",))
        expect(page.locator("#reason")).to_have_text(reason)
        expect(page.locator("#state")).to_have_text(state.name.replace("_", " "))
        symbols.add(page.locator("#symbol").get_attribute("d"))
        is_blank = state is not State.DEFORMED
        wait_until(lambda blank=is_blank: canvas(page, "updated").evaluate(IS_BLANK) == blank)
        expect(page.locator("#warnings")).to_contain_text("no force")
    assert len(symbols) == len(State)


@pytest.mark.parametrize("fault", ["silence", "old", "daemon stops", "viewer stops"])
def test_the_updated_slice_is_blanked(page, daemon, fault):
    show_an_expiring_picture(page, daemon)
    if fault == "daemon stops":
        daemon.server.stop()
    elif fault == "viewer stops":
        page.stop_viewer()
    else:
        daemon.update = picture(age_s=0.6) if fault == "old" else None
    expect(page.locator("#state")).to_have_text("INVALID")
    wait_until(lambda: canvas(page, "updated").evaluate(IS_BLANK))


def test_the_page_blanks_by_its_own_clock_when_nothing_tells_it_to(page, daemon):
    show_an_expiring_picture(page, daemon)
    page.evaluate("() => { WebSocket.prototype.send = () => {}; }")
    # Each picture is also set to vanish by itself, should the script hang.
    life_ms = canvas(page, "updated").evaluate(
        "(canvas) => canvas.getAnimations()[0].effect.getTiming().duration"
    )
    assert life_ms < 500
    expect(page.locator("#reason")).to_have_text("no fresh picture has arrived")
    assert canvas(page, "updated").evaluate(IS_BLANK)


def test_a_click_plans_the_tissue_under_it_and_the_shift_is_shown(page, daemon):
    under_mm = np.array([-10 + 25, 20 + 30, 30])
    for panel, pixel, planned_mm in [
        ("static", (50, 60), under_mm),
        ("updated", (50, 60), under_mm - SHIFT_MM),
        ("ultrasound", (18, 28), under_mm - SHIFT_MM),
    ]:
        click(page, panel, *pixel)
        _, name, points_mm, volume_id = called(daemon)
        assert (name, volume_id) == ("T1", "volume")
        assert points_mm[0] == pytest.approx(planned_mm, abs=0.3)
    daemon.update = lasting(
        targets=tuple(
            Target(name, points_mm, points_mm + SHIFT_MM, np.array([support]))
            for name, support in [("<i>", Support.MEASURED), ("far", Support.EXTRAPOLATED)]
        )
    )
    expect(page.locator("#targets b")).to_have_text(["<i>", "far"])
    expect(page.locator("#targets strong")).to_have_text(["3.0 mm", "≈ 3.0 mm"])
    page.get_by_role("button", name="Remove").last.click()
    assert called(daemon)[1] == "far"


def test_a_case_from_start_to_end(page, daemon, tmp_path):
    hu = np.random.default_rng(0).integers(0, 99, (12, 256, 256), np.int16)
    write_volume(Volume(hu * 0, np.eye(4)), tmp_path / "a.mha")
    write_volume(Volume(hu, np.eye(4)), tmp_path / "b.mha")
    page.locator("#files").set_input_files([tmp_path / "a.mha", tmp_path / "b.mha"])
    page.locator("#prompt select").select_option("2")
    press(page, "Load")
    expect(page.locator("#prompt")).to_contain_text("256")
    assert np.array_equal(daemon.volume.hu, hu) and not daemon.calls
    press(page, "Use it")
    assert called(daemon) == ("confirm_volume", "new")

    daemon.refusal = "the probe is in contact"
    press(page, "Tare")
    expect(page.locator("#prompt")).to_contain_text(daemon.refusal)
    daemon.refusal = None
    daemon.case.MergeFrom(pb.Status(lc2_applied=True, recording=True))
    page.get_by_label("Breathing phase").select_option("In")
    for buttons, call in [
        (["Keyframe"], ("set_keyframe", pb.BREATHING_PHASE_IN)),
        (["Start sweep"], ("set_sweep", True)),
        (["Run LC2", "Accept"], ("accept_lc2", "lc2-1")),
        (["Undo LC2"], ("undo_lc2",)),
        (["Stop recording"], ("set_recording", False)),
        (["End case", "Cancel", "End case", "End it"], ("end_case",)),
    ]:
        for name in buttons:
            assert not daemon.calls
            press(page, name)
        assert called(daemon) == call

    expect(page.locator("#prompt")).to_contain_text("ended")
    press(page, "Check point")
    click(page, "static", 50, 60)
    click(page, "ultrasound", 18, 28)
    expect(page.locator("#prompt")).to_contain_text("FAILED: 4.2 mm")
    _, cbct_mm, *pixel = called(daemon)
    assert [*cbct_mm, *pixel] == pytest.approx([15, 50, 30, 18, 28], abs=0.4)


def test_a_known_point_can_be_checked_while_slices_are_withheld(page, daemon):
    withheld = dict.fromkeys(["slice_hu", "rigid_slice_hu", "support", "lps_from_pixel"])
    daemon.update = lasting(state=State.NOT_READY, **withheld)
    expect(page.locator("#state")).to_have_text("NOT READY")
    press(page, "Check point")
    for axis, text in zip("LPS", ["-1.5", "2", "30"], strict=True):
        press(page, "Next")
        page.get_by_placeholder(axis).fill(text)
    press(page, "Next")
    click(page, "ultrasound", 18, 28)
    assert called(daemon)[1].tolist() == [-1.5, 2, 30]
