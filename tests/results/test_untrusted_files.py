"""Untrusted runs and models cannot execute code."""

import json
import os
import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import LIBRARY, assert_error_line, run_heuristics, write_file
from heuristics.llvm.driver.stored_flags import get_safe_flags
from heuristics.llvm.toolchain import find_toolchain

MARKUP = "<img src=x>$a$ `touch ran` $(touch ran)"


def copy_run_with_flags(run, flags):
    directory = Path(shutil.copytree(run.directory, "copy"))
    manifest = json.loads((directory / "manifest.json").read_text())
    for entry in manifest["inputs"]:
        entry["flags"] += flags
    write_file(directory / "manifest.json", json.dumps(manifest))
    return hx.Run(directory)


@pytest.mark.parametrize(
    "flags",
    [
        ["-fplugin=./x.so"],
        ["-Xclang", "-load"],
        ["-mllvm", "-load=x"],
        ["@options"],
        ["-fno-integrated-as"],
        ["--target=./untrusted"],
        ["-fpass-plugin=x.so"],
        ["--config=x.cfg"],
        ["-Xclang=-load", "-Xclang=x.so"],
        ["-Wp,-load,x.so"],
        ["-Xclang", "-dependency-dot", "-Xclang", "x"],
        ["-Xclang", "-mllvm", "-Xclang", "-load=x"],
        ["-Xclang", "-stats-file=x"],
        ["-mllvm", "-exec-on-ir-change=true"],
        ["-mllvm=-lowertypetests-write-summary=1"],
        ["-mllvm", "-dot-mcfg-only"],
        ["-MJ", "x"],
        ["--serialize-diagnostics", "x"],
        ["-gsplit-dwarf"],
        ["-fsave-optimization-record"],
        ["-ftime-trace=x"],
        ["-o", "x"],
        ["-Wa,@options"],
    ],
    ids=" ".join,
)
def test_unsafe_flags_in_run_are_rejected(completed_run, flags):
    with pytest.raises(hx.HeuristicsError, match="not safe to pass"):
        copy_run_with_flags(completed_run, flags).rerun(1)


def test_path_flags_in_run_do_not_reach_clang(completed_run):
    untrusted = Path("untrusted").absolute()
    flags = [
        f"-B{untrusted}/bin",
        f"--gcc-install-dir={untrusted}/lib/gcc/x86_64-linux-gnu/12",
        "--sysroot",
        str(untrusted),
    ]
    run = copy_run_with_flags(completed_run, flags)
    assert "untrusted" not in " ".join(get_safe_flags(find_toolchain(), run.manifest["inputs"][0]["flags"]))
    assert run.rerun(1)["matches"].all()


def test_a_newer_run_is_refused(completed_run):
    manifest = json.loads((completed_run.directory / "manifest.json").read_text())
    write_file("newer/manifest.json", json.dumps(manifest | {"format": 2}))
    assert "upgrade" in assert_error_line(run_heuristics("rerun", "newer"))


@pytest.mark.parametrize(("name", "load"), [("big/manifest.json", hx.Run), ("big", hx.Model.load)])
def test_oversized_file_is_rejected_before_reading(name, load):
    os.truncate(write_file(name, ""), 1 << 36)
    with pytest.raises(hx.HeuristicsError, match="larger than 1 GB"):
        load("big")


def test_markup_in_names_is_escaped():
    source = write_file(f"{MARKUP}/{MARKUP}.c", f'static int mix(const int *) __asm__("{MARKUP}");\n{LIBRARY}')
    run = hx.search(source, decisions="inline", jobs=1)
    pages = [run._repr_html_(), run.explain(f"{MARKUP}.c")._repr_html_()]
    assert all("&lt;img src=x&gt;" in page and "<img" not in page and "tex2jax_ignore" in page for page in pages)
    assert run.tree(f"{MARKUP}.c")._repr_png_()
    assert not list(Path().rglob("ran"))
