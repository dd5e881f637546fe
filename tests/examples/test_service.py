"""The web example, in a real browser, with its server killed between the question and the answer."""

import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

APP = Path(__file__).parents[2] / "examples" / "service"


@contextmanager
def server(listener):
    command = [sys.executable, "-m", "uvicorn", "--app-dir", APP, "--fd", str(listener.fileno()), "app:app"]
    with subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def refunds():
    with closing(sqlite3.connect("service-data/desk.sqlite3")) as db:
        return db.execute("SELECT * FROM refunds").fetchall()


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_an_approval_outlasts_a_restart():
    with socket.create_server(("127.0.0.1", 0)) as listener, sync_playwright() as playwright:
        flags = ["--no-sandbox", "--disable-background-networking"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        page.set_default_timeout(200_000), expect.set_options(timeout=200_000)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with server(listener):
            page.goto(f"{address}/north/")
            page.get_by_role("button", name="Run").click()
            expect(page.get_by_role("status")).not_to_have_text("working")
            assert page.get_by_role("status").inner_text() == "paused"
            assert "refund.map" in page.locator("#program").inner_text() and refunds() == []
        with server(listener):
            assert page.request.get(f"{address}/south/pending").json() == []
            page.reload()
            expect(page.get_by_role("checkbox")).to_have_count(3)
            page.get_by_role("checkbox").first.check(), page.get_by_role("checkbox").last.check()
            page.screenshot(path="page.png")
            page.get_by_role("button", name="Approve").click()
            expect(page.get_by_role("status")).not_to_have_text("working")
            assert (
                page.locator("#answer").inner_text() == "Refunded: buyer1@north.example, buyer3@north.example"
            )
            expect(page.get_by_role("checkbox")).to_have_count(0)
    assert refunds() == [("north", 1, 20), ("north", 3, 60)]
