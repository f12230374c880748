"""The console in Chromium: from opening its address, with an empty cache, to a list on the page."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from bench.errors import require
from bench.interfaces.base import Client, Interface, Place, Timed

_PAGE_ROWS = 50
_FLAGS = ("--disable-gpu", "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup")
# The page's own clock starts with the navigation.
_WATCH = """
sessionStorage.setItem('berth.key', %s)
new MutationObserver(() => {
  if (document.querySelectorAll('tbody tr').length === %d) window.listedAt ??= performance.now()
}).observe(document, { childList: true, subtree: true })
"""


@contextmanager
def browser() -> Iterator[Interface]:
    program = shutil.which("chromium")
    require(program, "the console's rows need chromium, which scripts/test installs")

    @contextmanager
    def console(place: Place) -> Iterator[Client]:
        port = urlsplit(place.env["E2B_API_URL"]).port
        key = json.dumps(place.env["E2B_API_KEY"])

        def call(_: str, counts: Sequence[str]) -> Timed:
            with chromium.new_page() as page:
                page.add_init_script(_WATCH % (key, min(int(counts[0]), _PAGE_ROWS)))
                # The rows' metrics follow the list, and the replay must have seen them too.
                with page.expect_response("**/sandboxes/metrics?*"):
                    page.goto(f"http://console.localhost:{port}/#/sandboxes")
                rows = page.inner_text("tbody")
                listed_at = page.evaluate("window.listedAt")
                require(listed_at, f"the console's list is not of {counts[0]}: {rows}")
                return listed_at / 1000, [rows]

        yield Client({"list"}, call, concurrent=False)

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_FLAGS) as chromium,
    ):
        yield console
