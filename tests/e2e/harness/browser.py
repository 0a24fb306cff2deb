"""Headless Chromium, driven through Selenium."""

import os
import shutil
from typing import Any

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from .lab import Lab
from .process import HOST, wait_until

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1440,1000"
).split()
# Every name under .test leads to the lab's own servers.
NO_OTHER_HOSTS = f"--host-resolver-rules=MAP *.test {HOST}, MAP * ~NOTFOUND, EXCLUDE {HOST}"
# The new tab page would wait for a search engine's.
BLANK_AT_START = {"session.restore_on_startup": 4, "session.startup_urls": ["about:blank"]}


def open_browser(lab: Lab, *flags: str) -> Any:
    """It closes with the lab."""
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and driver, "chromium and chromedriver must be on PATH"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    profile = f"--user-data-dir={lab.root / 'chromium'}"
    for flag in (*FLAGS, NO_OTHER_HOSTS, profile, *as_root, *flags):
        options.add_argument(flag)
    options.add_experimental_option("prefs", BLANK_AT_START)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    browser = webdriver.Chrome(service=Service(driver, port=lab.port()), options=options)
    lab.cleanup.callback(browser.quit)
    return browser


def visit(browser: Any, url: str) -> None:
    """Loads the page afresh, with an empty console."""
    browser.get("about:blank")
    browser.get_log("browser")
    browser.get(url)


def texts(browser: Any, selector: str) -> list[str]:
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return list(browser.execute_script(script, selector))


def wait_for_text(browser: Any, selector: str, text: str) -> None:
    wait_until(lambda: text in texts(browser, selector), f"{selector} to show {text}")


def click(browser: Any, selector: str) -> None:
    browser.execute_script("document.querySelector(arguments[0]).click()", selector)
