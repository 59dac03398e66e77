"""The dashboards of a running network. Arguments: the binary, the aggregator's folder, two projects."""

import socket
import sys
from pathlib import Path

from dashboard import Member, session, wait_for
from playwright.sync_api import expect

with socket.create_server(("127.0.0.1", 0)) as free:
    ADDRESS = f"127.0.0.1:{free.getsockname()[1]}"
AGGREGATOR = f"aggregator run --listen {ADDRESS} --quorum 2 --require-approval --on-demand --grace 2s"


def a_release(hub: Member, a: Member) -> None:
    wait_for(lambda: hub.json("status")["waiting"] == 1)
    [release], page = hub.json("review")["waiting"], hub.open()
    edits = [one["id"] for one in hub.json("show v1")["adaptations"]]
    assert sorted(page.locator("#waits .added").all_inner_texts()) == ["+ant", "+bee"]
    assert min(hub.check_gains(1, "#waits").values()) > 0
    assert max(hub.check_gains(0).values()) == 0, "nothing has been released"
    hub.check_state(edits[0], "awaits-release", "waiting for release")
    expect(a.open().locator("#list td:nth-child(4)")).to_have_count(2)
    assert sorted(a.page.locator("#list td:nth-child(4)").all_inner_texts()) == ["a", "b"]
    expect(page.locator("main")).not_to_contain_text("Round 1, adopted")

    hub.decide("#waits", "Veto", "Vetoed version 1")
    hub.check_state(edits[0], "dropped", "dropped")
    hub.kill("aggregator")
    expect(a.open().locator(".notice")).to_contain_text("The aggregator is away")
    expect(hub.open().locator(".notice")).to_contain_text("not running")
    hub.decide("#waits", "Undo veto", "waits for your approval again")
    hub.start(AGGREGATOR)
    expect(a.page.locator(".notice")).to_have_count(0)
    expect(a.page.locator("#cost")).not_to_contain_text("not connected")
    assert hub.json("review")["waiting"][0]["id"] == release["id"]

    hub.kill("aggregator")
    hub.open()
    hub.decide("#waits", "Approve", "It is released once")
    assert hub.version() == 0
    hub.start(AGGREGATOR)
    hub.check_state(edits[0], "in-use", "in use")
    assert hub.json("status")["hash"] == release["id"]
    hub.check_gains(1)


def anothers_edit(a: Member, edit: str) -> None:
    a.open()
    a.check_state(edit, "in-use", "in use")
    before = a.check_gains(1)
    a.decide("#detail", "Veto", "Took out")
    a.kill("node")
    a.start("node run")
    a.open()
    a.check_state(edit, "vetoed", "vetoed")
    after = a.check_gains(1)
    assert after["a"] < before["a"] and after["b"] == before["b"]
    a.decide("#detail", "Undo veto", "now in use")
    assert a.check_gains(1) == before


def a_base(hub: Member, a: Member) -> None:
    Path(hub.folder, "base/setup.sh").write_text("#!/bin/sh\necho ready\n")
    hub.text("aggregator publish --harness base")
    expect(a.page.locator("#waits .added").last).to_have_text("+echo ready")
    [base] = a.json("review")["waiting"]
    a.decide("#waits", "Veto", "Vetoed base")
    a.kill("node")
    a.start("node run")
    expect(a.open().locator("#waits")).to_contain_text("which you vetoed")
    assert a.json("review")["vetoed_base"] == base["id"]
    assert (a.json("status")["waiting"], a.version()) == (0, 1)
    a.decide("#waits", "Undo veto", "waits for your approval again")
    a.decide("#waits", "Approve", "Approved base")
    wait_for(lambda: a.version() == 2)


def a_revert(hub: Member, a: Member, edit: str) -> None:
    before = {gain["team"]: gain["mean"] for gain in hub.json("show v2")["gains"]}
    hub.text(f"revert {edit}")
    wait_for(lambda: a.version() == 3)
    hub.kill("aggregator")
    hub.start(AGGREGATOR)
    for member in (hub, a):
        page = member.open()
        after = member.check_gains(3)
        assert all(0 < after[team] < before[team] <= 1 for team in before), (before, after)
        expect(page.locator("#matrix th[scope=row]")).to_have_text(["by a"])
        page.get_by_label("Version", exact=True).select_option("2")
        expect(page.locator("#matrix th[scope=row]")).to_have_text(["by a", "by b"])
    hub.check_state(edit, "reverted", "reverted")
    a.check_state(edit, "reverted", "reverted")


with session() as (browser, stack):
    operator, first, second = (Member(folder, browser, stack) for folder in sys.argv[2:])
    for name, team in (("a", first), ("b", second)):
        team.start("node run --join " + operator.text(f"aggregator invite --team {name} --addr {ADDRESS}"))
    operator.text("aggregator round")
    operator.start(AGGREGATOR)
    a_release(operator, first)
    [of_b] = [one["id"] for one in operator.json("show v1")["adaptations"] if one["authors"] == ["b"]]
    anothers_edit(first, of_b)
    a_base(operator, first)
    a_revert(operator, first, of_b)
