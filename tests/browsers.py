"""Headless Chromium and Firefox, which make no connection of their own, and a page's parts by selector."""

import itertools
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

from opzip.report.html import write_html

DESKTOP, PHONE = (1440, 900), (400, 800)
QUIET_CHROMIUM = [
    *["disable-background-networking", "disable-component-update", "disable-sync", "disable-quic", "no-first-run"],
    "host-resolver-rules=MAP * ~NOTFOUND",
]
QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
}
# Catches script errors, and requests for another file, which the page's own policy refuses.
WATCH = """() => {
  window.faults = [];
  for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"])
    addEventListener(kind, (event) => faults.push(`${kind}: ${event.message ?? event.reason ?? event.blockedURI}`));
}"""


def program(*names):
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]}")


# With the driver's path given, Selenium neither downloads anything nor reports usage.
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = program("chromium"), True
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in ["headless", "disable-gpu", *QUIET_CHROMIUM, *(["no-sandbox"] if as_root else [])]:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program("firefox-esr", "firefox"), True
    options.add_argument("--headless")
    for name, value in QUIET_FIREFOX.items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))


class Page:
    def __init__(self, driver, folder):
        self.driver, self.paths = driver, (folder / f"{number}.html" for number in itertools.count())
        self.size = None
        driver.script.pin(WATCH)

    def resize(self, size):
        if size != self.size:
            viewport = dict(zip(("width", "height"), size, strict=True))
            self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport)
            self.size = size

    def show(self, run, comparison=None, fragment=""):
        write_html(path := next(self.paths), run, comparison)
        self.open(path, fragment)
        return path

    def open(self, path, fragment=""):
        assert not self.faults()
        self.driver.get(path.as_uri() + fragment)
        self.wait(lambda: self.texts("#overview h2"))

    def faults(self):
        return self.driver.execute_script("return window.faults?.splice(0)")

    def wait(self, condition):
        WebDriverWait(self.driver, 30, 0.02).until(lambda _: condition())

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def click(self, selector):
        self.find(selector).click()

    def follow(self, text):
        self.driver.find_element("link text", text).click()

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(found => found.textContent.trim())"
        return self.driver.execute_script(script, selector)

    def cell(self, name):
        return self.find(f"[aria-label^='{name}:']")

    def choose(self, **filters):
        for name, value in filters.items():
            Select(self.find(f"[name={name}]")).select_by_value(value)

    def press(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()
        return self.driver.switch_to.active_element

    def is_in_sight(self, selector):
        """Whether its first line is on the screen, with nothing over it."""
        script = """const found = document.querySelector(arguments[0]), box = found.getClientRects()[0];
            return found.contains(document.elementFromPoint(box.left + 4, box.top + 4))"""
        return self.driver.execute_script(script, selector)

    def scrolls_sideways(self):
        return self.driver.execute_script("return document.documentElement.scrollWidth > innerWidth")
