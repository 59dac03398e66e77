"""Opens the report and the dashboard in Chromium. Arguments: the binary and a project."""

import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

MARKUP = '<img src=x onerror="window.ran=1"></script>'


def follow(page: Page, state: str) -> None:
    page.locator("#matrix button").first.click()
    expect(page.locator("#list h2")).to_contain_text("Adaptations by")
    page.locator("#list tr", has_text=state).first.get_by_role("button").click()
    expect(page.locator("#detail .added").first).to_be_visible()


def main(binary: str, project: str) -> None:
    command = [binary, "-C", project]
    subprocess.run([*command, "report"], check=True)
    subprocess.run([*command, "report", "interacting-pair", "--out", "scenario.html"], check=True)
    with (
        sync_playwright() as playwright,
        subprocess.Popen([*command, "dashboard"], stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            assert server.stdout
            live = server.stdout.readline().strip()
            page = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
            ).new_page()
            page.goto(Path(project, "scenario.html").as_uri())
            follow(page, "in use")
            for url, buttons in ((Path(project, "report.html").as_uri(), 0), (live, 1)):
                page.goto(url)
                follow(page, "in use")
                expect(page.locator("#detail pre")).to_contain_text(MARKUP)
                expect(page.get_by_role("button", name="Veto")).to_have_count(buttons)
                assert page.evaluate("window.ran") is None and page.locator("img").count() == 0
            follow(page, "waiting")
            page.get_by_role("button", name="Approve").click()
            expect(page.locator("#message")).to_contain_text("Approved")
        finally:
            server.terminate()


main(*sys.argv[1:])
