"""Draw the pictures of the credit example's page and plots in docs/images. Needs Chromium."""

import shutil
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from playwright.sync_api import sync_playwright

import evalspark as es

IMAGES = Path(__file__).parents[1] / "docs" / "images"
WIDTH = 1120


def draw_plots(report: es.Report) -> None:
    figure, axes = plt.subplots(2, 3, figsize=(13.5, 7.4), layout="constrained")
    kinds = ("roc", "cumulative_response", "profit", "calibration", "scores", "slices")
    for kind, ax in zip(kinds, axes.flat, strict=True):
        report.plot(kind, model="logit" if kind in ("scores", "slices") else None, ax=ax)
    figure.savefig(IMAGES / "report-plots.png", dpi=100)


def draw_page(report: es.Report) -> None:
    """From the top down to the control for the cut-off."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        file = Path(folder) / "report.html"
        report.to_html(file, title="Spring campaign", currency="$")
        program = shutil.which("chromium") or shutil.which("google-chrome")
        page = driver.chromium.launch(executable_path=program).new_page()
        page.set_viewport_size({"width": WIDTH, "height": 900})
        page.goto(file.as_uri())
        bottom = page.locator(".control:visible").evaluate("e => e.getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": round(bottom) + 10}
        page.screenshot(path=IMAGES / "report.png", full_page=True, clip=clip)


if __name__ == "__main__":
    credit = es.evaluate_binary(
        es.load_credit(),
        label="label",
        score=["logit", "tree"],
        baseline="tree",
        by="job",
        profit=es.Profit.campaign(per_response=4, per_contact=1, capacity=2000),
    )
    draw_plots(credit)
    draw_page(credit)
