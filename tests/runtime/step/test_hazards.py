import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[3] / "docs"


def test_every_hazard_in_the_manual_names_tests_that_exist():
    lines = (DOCS / "hazards.md").read_text(encoding="utf-8").splitlines()
    rows = [line for line in lines if line.startswith("| ") and not line.startswith("| Hazard")]
    assert rows
    for row in rows:
        links = re.findall(r"\[([\w ]+)\]\((\.\./tests/\S+\.py)\)", row)
        assert links, row
        for words, path in links:
            name = f"def test_{words.replace(' ', '_')}("
            assert name in (DOCS / path).read_text(encoding="utf-8"), f"{path}: {words}"
