"""Opens a page in headless Chromium, for the tests of the reports."""

import os
import shutil
import subprocess
import tempfile
from html.parser import HTMLParser
from pathlib import Path

import pytest

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


class Page(HTMLParser):
    """The document after its scripts ran: `html`, its `text`, and its `elements` as (tag, attributes)."""

    def __init__(self, html, console=""):
        super().__init__()
        self.html, self.text, self.elements = html, "", []
        self.errors = [line for line in console.splitlines() if ":CONSOLE" in line]
        self.feed(html)

    @property
    def tags(self):
        return [tag for tag, _ in self.elements]

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self.text += data


def open_page(path, fragment="", screenshot=None, size=(1200, 2400)):
    """Load a file, and save a PNG of it if asked. `errors` lists failed scripts and refused requests."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [chromium, *FLAGS, f"--user-data-dir={profile}", "--enable-logging=stderr", "--dump-dom"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            command.append("--no-sandbox")
        if screenshot:
            command += [f"--screenshot={screenshot}", f"--window-size={size[0]},{size[1]}"]
        address = Path(path).resolve().as_uri() + (f"#{fragment}" if fragment else "")
        done = subprocess.run([*command, address], capture_output=True, encoding="utf-8", timeout=120, check=True)
    return Page(done.stdout, done.stderr)
