"""The system's Chromium, headless and with no network."""

import os
import shutil

import pytest

_QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def open_chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    binary = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (binary and (driver := shutil.which("chromedriver"))):
        pytest.skip("chromium and chromedriver are not both on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    for flag in _QUIET.split():
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    # Given a driver's path, Selenium never starts its manager, which downloads and sends statistics.
    browser = webdriver.Chrome(options, webdriver.ChromeService(driver))
    browser.set_network_conditions(offline=True, latency=0, throughput=0)
    return browser


def show(browser, path, width=1280, scheme="light", media="screen"):
    """Empties the logs first, so that they hold only what this page did."""
    browser.get("about:blank")
    for log in ("browser", "performance"):
        browser.get_log(log)
    # Not as a mobile device, which would widen its viewport to fit a page that is too wide.
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media, "features": features})
    browser.get(path.as_uri())
