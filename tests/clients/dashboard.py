"""A member's folder, with its commands and its dashboard in Chromium."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

BINARY = sys.argv[1]
# The limits are only there so that a failure ends.
expect.set_options(timeout=60_000)


def wait_for(holds: Callable[[], bool]) -> None:
    started = time.monotonic()
    while not holds():
        assert time.monotonic() - started < 90, "it never happened"
        time.sleep(0.1)


@contextmanager
def session() -> Iterator[tuple[Browser, ExitStack]]:
    """A browser, and a stack that ends the members' processes."""
    with sync_playwright() as playwright, ExitStack() as stack:
        chromium = shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"]), stack


class Member:
    def __init__(self, folder: str, browser: Browser, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack
        self.page: Page = browser.new_page()
        self.errors: list[str] = []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.processes: dict[str, subprocess.Popen[str]] = {}

    def text(self, arguments: str) -> str:
        command = [BINARY, "-C", self.folder, *arguments.split()]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def json(self, arguments: str) -> Any:
        return json.loads(self.text(f"--json {arguments}"))

    def version(self) -> int:
        return int(self.json("status")["version"])

    def start(self, arguments: str) -> subprocess.Popen[str]:
        words = arguments.split()
        process = subprocess.Popen([BINARY, "-C", self.folder, *words], stdout=subprocess.PIPE, text=True)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        self.processes[words[0]] = process
        return process

    def kill(self, command: str) -> None:
        process = self.processes.pop(command)
        process.kill()
        process.wait()

    def open(self) -> Page:
        """Starts the dashboard anew, and opens it."""
        if "dashboard" in self.processes:
            self.kill("dashboard")
        printed = self.start("dashboard").stdout
        assert printed
        self.page.goto("about:blank")
        self.page.goto(printed.readline().strip())
        expect(self.page.locator("#gains")).to_be_visible()
        return self.page

    def button(self, section: str, name: str) -> Locator:
        return self.page.locator(section).get_by_role("button", name=name, exact=True)

    def decide(self, section: str, name: str, banner: str) -> None:
        self.button(section, name).click()
        if name == "Veto":
            self.button("dialog", "Yes, veto").click()
        expect(self.page.locator("#message")).to_contain_text(banner)

    def check_gains(self, version: int, within: str = "#gains") -> dict[str, float]:
        """The page's figures are those of `show`. Returns each team's gain."""
        gains = self.json(f"show v{version}")["gains"]
        rows = self.page.locator(f"{within} .intervals").first.locator("tr")
        expect(rows.locator("th")).to_have_text([gain["team"] for gain in gains])
        for at, gain in enumerate(gains):
            mean, low, high = (f"{round(gain[key] * 100, 1) + 0.0:+.1f}" for key in ("mean", "low", "high"))
            figures = [f"{mean} ({low} to {high})"] if gain["pairs"] else []
            expect(rows.nth(at).locator(".figure")).to_have_text(figures)
        return {gain["team"]: gain["mean"] for gain in gains}

    def check_state(self, adaptation: str, state: str, label: str) -> None:
        """The page says of an adaptation what `show` does. It is left open in the details."""
        wait_for(lambda: self.json(f"show {adaptation}")["standing"]["state"] == state)
        row = self.page.locator("#list tr", has_text=adaptation[:10])
        expect(row.locator("td").nth(1)).to_have_text(label)
        row.get_by_role("button").click()
        shown = self.json(f"show {adaptation}")
        article = self.page.locator(f'#detail [data-id="{shown["id"]}"]')
        for holders in shown["teams"]:
            expect(article).to_contain_text(holders["why"])
        assert not self.errors, self.errors
