"""What a reader does with a page in the browser."""

import csv
import io
from functools import cache
from pathlib import Path

READ_CELLS = """control => Object.fromEntries(
  [...control.querySelectorAll("[data-field]")].map(cell => [cell.dataset.field, cell.textContent])
)"""


@cache
def page_of(report):
    return report.to_html()


def number(text):
    if text == "-":
        return None
    return float(text.rstrip("%").replace(",", "")) / (100 if text.endswith("%") else 1)


def cells(page):
    return page.locator(".control:visible").evaluate(READ_CELLS)


def field(page, name):
    return page.locator(f"input[name={name}]:visible")


def enter(page, **amounts):
    for name, value in amounts.items():
        field(page, name).fill("" if value is None else str(value))


def answer(page):
    return page.locator("[data-topic=cut-off]:visible").text_content()


def card(page, title):
    heading = page.get_by_role("heading", name=title, exact=True)
    return page.locator(".card:visible", has=heading)


def downloaded(page, title):
    """The rows of a table's CSV file, by heading."""
    with page.expect_download() as download:
        card(page, title).get_by_role("button", name="Download CSV").click()
    return list(csv.DictReader(io.StringIO(Path(download.value.path()).read_text("utf-8-sig"))))


def pasted(page):
    page.evaluate("document.body.append(document.createElement('textarea'))")
    area = page.locator("textarea").last
    area.press("ControlOrMeta+v")
    return area.input_value()
