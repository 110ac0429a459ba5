import html
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from augray.publish.report import templating
from augray.publish.report.formatting import replace_control_characters
from augray.publish.report.html import ReportContext, render_charts, write_report
from tests.analysis.simulation import (
    SPECIAL_NAMES,
    SimulatedSweep,
    analyze_sweep,
    generate_special_name_data,
    replace_candidate,
)

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def build_full_context(result, text="a sweep"):
    names = [row.name for row in result.method_rows]
    images = np.random.default_rng(0).integers(0, 256, (12, 16, 16, 3), np.uint8)
    return ReportContext(
        title=text,
        directory="my runs/first",
        predict_command=text,
        settings={text: text},
        dataset_notes=[text],
        dataset_report={text: [text]},
        losses={name: [(np.arange(1, 201), np.geomspace(2, 0.1, 200))] * 2 for name in names},
        samples=dict.fromkeys(names, images[:2, :, :, :1]),
        read_images=lambda indices: images[: len(indices)],
        published={"none": 85.53},
        estimate_cost=lambda members: (0.0125 * len(members), 45_000_000 * len(members)),
    )


def render_report(directory, result, context):
    write_report(directory / "report.html", result, context)
    return (directory / "report.html").read_text(encoding="utf-8")


def test_report_imports_no_slow_library():
    slow_modules = {"torch", "sklearn", "matplotlib", "scipy.optimize", "scipy.stats", "pandas"}
    code = f"import sys, augray.publish.report.html; print(sorted({slow_modules} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("sweep", "metric"),
    [
        (SimulatedSweep(methods=0, images=40, folds=2), "accuracy"),
        (SimulatedSweep(methods=1, images=40, accuracy=1.0), "log_loss"),
        (SimulatedSweep(methods=1, images=40, folds=1, groups=1), "accuracy"),
        (SimulatedSweep(methods=2, images=60, classes=100, repeats=2, replicates=2), "macro_f1"),
        (SimulatedSweep(methods=2, images=90, classes=2, groups=12, single_label_groups=True), "sensitivity"),
    ],
)
def test_report_is_deterministic_and_shows_no_missing_values(tmp_path, sweep, metric):
    result = analyze_sweep(sweep.generate_data(0), metric)
    for context in (ReportContext(), build_full_context(result)):
        page = render_report(tmp_path, result, context)
        assert not re.search(r"\b(nan|inf|None)\b", re.sub(r'src="data:[^"]*"', "", page))
        assert page == render_report(tmp_path, result, context)


def test_ensemble_size_row_has_accuracy_cost_and_fuse_command(tmp_path):
    result = analyze_sweep(replace_candidate(SimulatedSweep(methods=2, images=300).generate_data(0), "m1", name="a'b"))
    page = render_report(tmp_path, result, build_full_context(result))
    rows = [html.unescape(row) for row in re.findall("<tr.*?</tr>", page, re.DOTALL) if "augray fuse" in row]
    for count, (row, accuracy) in enumerate(zip(rows, result.forward_accuracies, strict=True), start=1):
        assert all(text in row for text in (f"{accuracy:.1%}", f"{12.5 * count:.1f} ms", f"{45 * count}.0 MB"))
        arguments = shlex.split(re.search("augray fuse[^<]*", row)[0])
        assert arguments[2:] == [
            "my runs/first",
            "--members",
            ",".join(result.forward_order[:count]),
            "--out",
            f"my runs/first-top{count}",
        ]


def test_charts_are_well_formed_svg_with_escaped_names():
    result = analyze_sweep(generate_special_name_data())
    charts = render_charts(result, build_full_context(result))
    assert set(charts) == {"gains", "ensemble_size", "shared_errors", "confusion", "training_loss"}
    for name in charts.keys() - {"ensemble_size"}:
        texts = ElementTree.fromstring(charts[name]).iter("{http://www.w3.org/2000/svg}text")
        assert {text.text for text in texts} > set(map(replace_control_characters, SPECIAL_NAMES))


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_browser_renders_report_without_errors_or_requests(tmp_path):
    result = analyze_sweep(generate_special_name_data())
    render_report(tmp_path, result, build_full_context(result, text=SPECIAL_NAMES[0]))
    report_url, messages, requests = (tmp_path / "report.html").as_uri(), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*OFFLINE_FLAGS, "--no-first-run"]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: messages.append(str(message)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report_url)

        assert page.locator("script").count() == 0
        assert page.locator("h1").inner_text() == f"Train with {SPECIAL_NAMES[0]}, and avoid {SPECIAL_NAMES[1]}."
        assert page.locator("#gains").bounding_box()["y"] < 720
        assert set(page.locator(".results .name").all_text_contents()) > set(SPECIAL_NAMES)
        assert set(page.evaluate("[...document.images].map(image => image.naturalWidth)")) == {128}
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 720})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert messages == []
    assert [url for url in requests if not url.startswith("data:")] == [report_url]


def test_report_is_written_without_a_bytecode_cache_directory(tmp_path, monkeypatch):
    result = analyze_sweep(SimulatedSweep(methods=1, images=40).generate_data(0))
    expected = render_report(tmp_path, result, ReportContext())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    monkeypatch.setattr(templating, "_get_environment", templating._get_environment.__wrapped__)
    assert render_report(tmp_path, result, ReportContext()) == expected
