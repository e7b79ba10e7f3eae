"""Makes the README's picture: the top of a report on one run of peak.

    python benchmarks/report_picture.py [RESULTS] [PICTURE]

RESULTS is a file or a folder; of its runs, the one with the most to show is drawn.
It needs Playwright, from the crosscheck extra, and the system's Chromium.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from ptxbench._report.html import html_report
from ptxbench._results.saved import Saved, load_all

ROOT = Path(__file__).parent.parent
MOST_BYTES = 300_000
MOST_ROWS = 12
# A crop: the rest of the table, and what follows the first two charts, are out of the picture.
CROP = f"""
    header, .rates tr:nth-child(n + {MOST_ROWS + 2}), .timeline figure:nth-child(n + 3),
    .timeline ~ *, .scroll:has(.rates) ~ :not(.timeline) {{ display: none }}
"""


def interest(run: Saved) -> tuple[int, bool, bool]:
    rows = [row for row in run.rows if row.datasheet]
    is_random = any(row.data == "random" for row in rows)
    return min(len(rows), MOST_ROWS // 2), any(row.sustained for row in rows), is_random


def main(
    results: Path = ROOT / "results/h100/sustained.json", picture: Path = ROOT / "docs/report.png"
) -> None:
    runs = [run for run in load_all([results]) if run.command == "peak" and run.used_gpu]
    if not runs:
        sys.exit(f"{results} holds no measured run of peak.")
    run = max(runs, key=interest)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 900}, device_scale_factor=1.2)
        page.set_content(html_report([run]))
        page.add_style_tag(content=CROP)
        image = page.locator("section.peak").screenshot()
    if len(image) > MOST_BYTES:
        sys.exit(f"The picture has {len(image)} bytes, more than {MOST_BYTES}.")
    picture.write_bytes(image)
    print(f"{picture}: {len(image)} bytes, from {run.path}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
