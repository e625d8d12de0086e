"""The docs' examples run, and their links lead somewhere."""

import re
import shutil
from pathlib import Path

import dask.dataframe
import matplotlib
import pandas as pd
import pytest
from cases import ROOT

import surefit as sf

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES
}


@pytest.fixture
def readers_own(tmp_path, monkeypatch):
    """What the examples suppose that the reader has at hand."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    frame = pd.read_csv("examples/diabetes.csv")
    Path("data").mkdir()
    frame.to_parquet("data/part.parquet")
    X, y = frame[["bmi", "bp"]], frame["y"]
    matplotlib.use("Agg")
    return {
        "sf": sf, "surefit": sf, "dask": dask, "model": sf.fit(frame, "y", "lasso"), "frame": frame,
        "chunks": [frame[:200], frame[200:400]], "new_rows": frame[400:],
        "patients": X.assign(outcome=y > 150), "claims": X.assign(count=y, log_exposure=0.1),
        "trial": X.assign(time=y, status=1, centre=frame["sex"]), "new": X.assign(centre=1),
    }  # fmt: skip


@pytest.mark.parametrize("page", [page for page, blocks in EXAMPLES.items() if blocks])
def test_examples_run(page, readers_own):
    exec(compile("\n".join(EXAMPLES[page]), page, "exec"), readers_own)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
