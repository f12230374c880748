"""One analyst's session with the code interpreter, from the upload to the report."""

import base64
import io
import zipfile
from collections import Counter
from textwrap import dedent

import pytest
from e2b import TimeoutException
from e2b_code_interpreter import Sandbox
from harness.clock import allow, eventually
from harness.settings import sized

CITIES = ["Zürich", "東京", "São Paulo", "Washington, D.C."]


def write_sales(path, rows):
    """As a spreadsheet saves it, with a byte-order mark and CRLF. Returns each city's total."""
    totals = Counter()
    with path.open("w", encoding="utf-8-sig", newline="\r\n") as file:
        file.write("order,day,city,cents\n")
        for order in range(rows):
            city, cents = CITIES[order % 7 % 4], order * 7919 % 10_000
            totals[city] += cents
            file.write(f'{order},2026-{order % 12 + 1:02}-{order % 28 + 1:02},"{city}",{cents}\n')
    return dict(totals)


@pytest.mark.heavy
def test_an_analyst_explores_plots_interrupts_pauses_and_reports(cold_server, tmp_path):
    rows = sized(1_000_000, 3_000_000)
    totals = write_sales(tmp_path / "sales.csv", rows)
    sandbox = Sandbox.create(timeout=allow(3600), **cold_server.options)

    def cell(code):
        execution = sandbox.run_code(dedent(code), timeout=allow(120))
        assert execution.error is None, execution.error.traceback
        assert execution.logs.stderr == []
        return execution

    with (tmp_path / "sales.csv").open("rb") as file:
        sandbox.files.write("sales.csv", file, request_timeout=allow(120))
    cell("import pandas as pd; sales = pd.read_csv('sales.csv', parse_dates=['day'])")
    assert cell("sales.head(2)").results[0].data == {
        "order": [0, 1],
        "day": ["2026-01-01T00:00:00", "2026-02-02T00:00:00"],
        "city": CITIES[:2],
        "cents": [0, 7919],
    }
    whole = cell("sales").results[0]
    assert (f"{rows} rows" in whole.html, whole.data) == (True, None)
    assert sandbox.run_code("sales.price").error.name == "AttributeError"

    (plot,) = cell("""
        import matplotlib.pyplot as plt
        by_city = sales.groupby("city").cents.sum()
        plt.bar(by_city.index, by_city)
        plt.title("売上")
        plt.show()
    """).results
    assert base64.b64decode(plot.png).startswith(b"\x89PNG")
    assert {bar.label: bar.value for bar in plot.chart.elements} == totals

    with pytest.raises(TimeoutException):
        sandbox.run_code("while True: sales.sort_values('cents')", timeout=2)
    assert cell("len(sales)").text == str(rows)

    sandbox.files.remove("sales.csv")
    sandbox.pause()
    eventually(lambda: bool(cold_server.record(sandbox.sandbox_id)["artifact"]), 60)
    sandbox = Sandbox.connect(sandbox.sandbox_id, **cold_server.options)
    assert cell("sales.groupby('city').cents.sum().to_dict()").results[0].json == totals

    cell("by_city.to_excel('report.xlsx')")
    with zipfile.ZipFile(io.BytesIO(sandbox.files.read("report.xlsx", format="bytes"))) as report:
        sheet = report.read("xl/worksheets/sheet1.xml").decode()
    assert all(f"<v>{total}</v>" in sheet for total in totals.values())
