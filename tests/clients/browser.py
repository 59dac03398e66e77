"""A lone team's report and dashboard, and a scenario's report. Arguments: the binary and the project."""

import sys
from pathlib import Path

from dashboard import Member, session
from playwright.sync_api import Page, expect

MARKUP = '<img src=x onerror="window.ran=1"></script>'


def follow_a_cell(page: Page) -> None:
    page.locator("#matrix button").first.click()
    expect(page.locator("#list h3")).to_contain_text("Adaptations by")
    page.locator("#list tr", has_text="in use").first.get_by_role("button").click()
    expect(page.locator("#detail .added").first).to_be_visible()


def fits_a_phone(page: Page) -> None:
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.set_viewport_size({"width": 1280, "height": 720})


def scenario_report(team: Member) -> None:
    team.text("report helpdesk --out scenario.html")
    page = team.page
    page.goto(Path(team.folder, "scenario.html").as_uri())
    expect(page.locator("#better")).to_contain_text("each team evolves alone")
    items = page.evaluate("JSON.parse(document.getElementById('data').textContent).adaptations")
    place, rows = page.locator("#rows [role=status]"), page.locator("#rows tr:has(td)")

    page.get_by_role("button", name="Next").press("Enter")
    page.keyboard.press("Enter")
    expect(place).to_have_text(f"41 to 60 of {len(items)}")
    page.get_by_label("Search").fill(items[-1]["id"][:12])
    expect(rows).to_have_count(1)
    page.get_by_role("button", name="Clear").click()
    for label, key in (("State", "state"), ("Scope", "scope")):
        page.get_by_label(label, exact=True).select_option(items[0][key])
        expect(place).to_contain_text(f"of {sum(item[key] == items[0][key] for item in items)}")
        page.get_by_role("button", name="Clear").click()

    follow_a_cell(page)
    author = page.locator("#matrix th[scope=row]").first.inner_text().removeprefix("by ")
    assert all(author in row for row in rows.all_inner_texts())
    fits_a_phone(page)


def text_stays_text(team: Member) -> None:
    team.text("report")
    team.page.goto(Path(team.folder, "report.html").as_uri())
    for buttons in (0, 1):
        page = team.open() if buttons else team.page
        follow_a_cell(page)
        expect(page.locator("#detail")).to_contain_text(MARKUP)
        expect(team.button("#detail", "Veto")).to_have_count(buttons)
        assert page.evaluate("window.ran") is None and page.locator("img").count() == 0


def an_edit_in_use(team: Member) -> None:
    page, edit = team.open(), team.json("log")["adaptations"][0]["id"]
    [gain] = team.check_gains(1).values()
    assert gain > 0
    team.check_state(edit, "in-use", "in use")
    team.button("#detail", "Veto").click()
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_have_count(0)
    assert team.version() == 1, "the dialog opens on Cancel"

    team.decide("#detail", "Veto", "Took out")
    page = team.open()
    team.check_state(edit, "reverted", "reverted")
    assert list(team.check_gains(2).values()) == [0]
    expect(page.locator("#matrix button")).to_have_count(0)
    page.get_by_label("Version", exact=True).select_option("1")
    assert list(team.check_gains(1).values()) == [gain]
    team.decide("#detail", "Undo veto", "Undid the veto")
    team.check_state(edit, "in-use", "in use")
    assert team.json("show v3")["hash"] == team.json("show v1")["hash"]


def a_proposal_that_waits(team: Member) -> None:
    page, parts = team.open(), [one["id"] for one in team.json("review")["waiting"]]
    assert len(parts) == 2
    expect(page.locator("#waits article")).to_have_count(2)
    fits_a_phone(page)
    team.decide("#waits", "Veto", "Took out adaptations")
    page = team.open()
    for part in parts:
        team.check_state(part, "vetoed", "vetoed")
    team.decide("#detail", "Undo veto", "Undid the veto")
    for part in parts:
        team.check_state(part, "awaits-approval", "waiting")

    # In the details, Veto comes to lie where Approve was.
    team.button("#detail", "Approve").dblclick()
    expect(page.locator("#message")).to_contain_text("Approved")
    for part in parts:
        team.check_state(part, "on-trial", "on trial")
    expect(page.locator("dialog")).to_have_count(0)
    expect(page.locator("#detail")).not_to_contain_text("wait")
    expect(page.locator("#message")).to_be_hidden()
    team.kill("dashboard")
    expect(page.locator("#trouble")).to_contain_text("may be out of date")


with session() as (browser, stack):
    member = Member(sys.argv[2], browser, stack)
    for check in (scenario_report, text_stays_text, an_edit_in_use, a_proposal_that_waits):
        check(member)
