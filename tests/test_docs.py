"""The code in the README, the manual and the examples runs, and prints what they say."""

import doctest
import re
import runpy
import shlex
import sys
from pathlib import Path

import browser
import pytest
from support import ROOT, command, optional, tool

import gpufma

pytestmark = pytest.mark.usefixtures("in_a_folder")

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = ROOT / "docs" / "examples"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_sessions(page):
    text = "\n".join(blocks(page, "pycon"))
    for module in re.findall(r"import (jax|dask)", text):
        optional(module)
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(test)
    assert attempted and not failed


def test_commands():
    """Lines after $ run. Where output follows, its first line must match; else a file appears."""
    shown = [
        m
        for page in PAGES
        for block in blocks(page, "console")
        for m in re.findall(r"^\$ gpufma (.*)\n([^$\n]*)", block, re.MULTILINE)
    ]
    assert len(shown) > 3
    for line, first in shown:
        if ".spv" in line:
            tool("naga")
        output = command(" ".join(shlex.split(line)))
        if line == "probe":  # whose first line names the machine's own adapter
            assert output.startswith(gpufma.get_device().name)
        elif first:
            assert output.startswith(first)
        else:
            assert not output and Path(line.split()[-1]).stat().st_size


def test_the_test_suite_example(pytester):
    (suite,) = blocks(ROOT / "docs" / "testing.md", "python")
    pytester.makepyfile(suite)
    assert pytester.runpytest().ret == 0


def test_links_and_names():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [
        name for name in gpufma.__all__ if not re.search(rf"`(gpufma\.)?{name}\b", manual)
    ] == []


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        if "matplotlib" in (EXAMPLES / name).read_text():
            optional("matplotlib").use("agg")
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def last_numbers(lines):
    return [float(line.split()[-1]) for line in lines]


def test_mandelbrot(example, tmp_path):
    plain, double_word, emulated = (int(line.split()[-4]) for line in example("mandelbrot.py", "8"))
    assert plain == 1 and min(double_word, emulated) > 20 and (tmp_path / "mandelbrot.png").exists()


def test_multiple_root(example):
    plain, compensated = last_numbers(example("multiple_root.py", "50"))
    assert compensated < 1e-12 < 1e-7 < plain


def test_refinement(example):
    plain, exact = last_numbers(example("refinement.py", "40"))
    assert exact < 1e-7 < 1e-5 < plain


def test_bfloat16_layer(example):
    assert [int(line.split()[1]) > 0 for line in example("bfloat16_layer.py", "20000")] == [
        True,
        True,
    ]


def test_own_shader(example):
    if len(gpufma.devices()) == 1:
        pytest.skip("no adapter")
    assert example("own_shader.py") == [str([2.0**-26, 2.0**-25])]


def test_own_page(tmp_path):
    page = (EXAMPLES / "own_page.html").read_text()
    command(re.search(r"gpufma (shader .*)", page)[1])
    report = (
        'await fetch("/", {method: "POST", body: `[${document.querySelector("output").value}]`});'
    )
    (tmp_path / "page.html").write_text(page.replace("</script>", f"{report}</script>"))
    assert browser.run_page(tmp_path, "page.html") == [2.0**-26, 2.0**-25]


def test_the_conditioning_plot(example, tmp_path):
    if len(gpufma.devices()) == 1:
        pytest.skip("no adapter")
    *others, ours = last_numbers(example("../../tools/plot_conditioning.py", "plot.png"))
    assert ours <= 6e-8 and min(others) == 1 and (tmp_path / "plot.png").exists()
