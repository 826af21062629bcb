"""A report in a real browser."""

import json
import os
import re
import shutil
import subprocess
from html import unescape
from xml.etree import ElementTree

import pytest
import risksweep

# For each figure: whether it has a size, and the texts that stick out of it.
MEASURE = """<script>
const inside = (a, b) => Math.max(b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom) <= 1;
const figures = [...document.querySelectorAll("figure > svg")].map(svg => ({
  width: svg.getBoundingClientRect().width,
  outside: [...svg.querySelectorAll("text")]
    .filter(text => text.textContent && !inside(text.getBoundingClientRect(), svg.getBoundingClientRect()))
    .map(text => text.textContent),
}));
const measured = {figures, text: document.body.textContent, injected: document.querySelectorAll("img, b b").length,
                  fetched: performance.getEntriesByType("resource").length};
document.body.innerHTML = "<pre id=measured></pre>";
document.getElementById("measured").textContent = JSON.stringify(measured);
</script>"""


def in_chromium(page, tmp_path):
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs chromium")
    (tmp_path / "probe.html").write_text(page.read_text().replace("</body>", MEASURE + "</body>"))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    words = [chromium, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(words, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(unescape(re.search('<pre id="measured">(.*)</pre>', dom, re.DOTALL)[1]))


def test_every_figure_is_whole_and_names_stay_text(tmp_path):
    name = "=<img src=x>&amp;"
    model = tmp_path / "model.csv"
    model.write_text(
        f"idstatefrom,idaction,idstateto,probability,reward\n{name},0,b,0.5,1\n{name},0,c,0.5,0\nb,0,c,1,2\n"
    )
    named = risksweep.run(env=model, start=[name, "b"], lambda_="-1:1:0.5")
    river = risksweep.run(
        size=5, algo=["vi", "ql"], lambda_="-2:2:0.5", alpha=[0.1, 0.3], episodes=80, seeds=4, save=["curves", "policy"]
    )
    for result, count in [(river, 14), (named, 5)]:
        measured = in_chromium(result.report(), tmp_path)
        assert len(measured["figures"]) >= count and (measured["injected"], measured["fetched"]) == (0, 0)
        assert all(figure["width"] > 300 and not figure["outside"] for figure in measured["figures"]), measured[
            "figures"
        ]
        for path in (result.path / "figures").glob("*.svg"):
            ElementTree.parse(path)
    assert f"start = {name}" in measured["text"] and name not in named._repr_html_() and "<svg" in named._repr_html_()
