import json
import subprocess
from pathlib import Path

import pytest

from heuristics.errors import HeuristicsError
from heuristics.inputs import corpus as corpus_module
from heuristics.inputs.loader import read_inputs


def list_source_names(projects):
    return [(project.name, [source.name for source in project.sources]) for project in projects]


def test_individual_files_form_one_project_named_after_their_common_directory(create_files, tmp_path):
    create_files("app/z.c", "app/lib/a.cpp", "app/lib/b.ll")
    projects = read_inputs(["app/z.c", Path("app/lib/b.ll"), "app/lib/a.cpp", "app/lib/../z.c"], ["-O2"])
    assert list_source_names(projects) == [("app", ["lib/a.cpp", "lib/b.ll", "z.c"])]
    source = projects[0].sources[-1]
    assert source.path == str(tmp_path / "app/z.c")
    assert source.flags == ("-Oz", "-fPIC", "-ffunction-sections", "-fdata-sections", "-O2")


def test_directory_yields_sources_without_build_artifacts(create_files):
    create_files("app/a.c", "app/sub/a.c", "app/a.h", "app/a.ll", "app/a.i", "app/._a.c", "app/.git/x.c")
    create_files("app/build/CMakeFiles/id.c", "app/odd.c/readme")
    assert list_source_names(read_inputs("app")) == [("app", ["a.c", "sub/a.c"])]


def test_directory_without_sources_yields_ir_files(create_files):
    create_files("ir/a.ll", "ir/b.bc")
    assert list_source_names(read_inputs("ir")) == [("ir", ["a.ll", "b.bc"])]


def test_database_in_directory_takes_precedence_and_is_read_once(create_files):
    create_files("app/a.c", "app/unused.c")
    create_files(
        "app/compile_commands.json", text=json.dumps([{"directory": ".", "file": "a.c", "command": "cc -c a.c"}])
    )
    assert list_source_names(read_inputs(["app", "app/compile_commands.json"])) == [("app", ["a.c"])]


def test_projects_are_deduplicated_and_names_are_unique(create_files):
    create_files("one/src/a.c", "two/src/b.c", "src-2/c.c")
    Path("link").symlink_to("one/src")
    projects = read_inputs(iter(["one/src", "src-2", "two/src", "./one/src/", "link", read_inputs("one/src")]))
    assert list_source_names(projects) == [("src", ["a.c"]), ("src-2", ["c.c"]), ("src-3", ["b.c"])]
    assert read_inputs(projects) == projects


@pytest.mark.parametrize(
    "flags",
    [
        ["-Imine"],
        ["-I", "mine"],
        ["-isystem", "mine"],
        ["-iquotemine"],
        ["@flags.rsp"],
        ["-Imine", "-include", "mine/mine.h"],
        ["-Imine", "-include", "mine.h"],
    ],
)
def test_include_path_has_source_directory_and_extra_flags(create_files, flags):
    create_files("app/top.h", "app/include/public.h", "mine/mine.h")
    create_files("flags.rsp", text="-Imine")
    create_files("app/src/a.c", text='#include <top.h>\n#include <public.h>\n#include "mine.h"\n')
    (source,) = read_inputs("app", flags)[0].sources
    subprocess.run(["clang", *source.flags, "-fsyntax-only", source.path], cwd=source.directory, check=True)


def test_directory_shadows_corpus_only_if_it_has_sources(create_files, tmp_path, monkeypatch):
    create_files(
        "bundled/vm/vm.c", "bundled/json/parse.c", "bundled/__pycache__/x", "bundled/README", "samples/notes.txt"
    )
    monkeypatch.setattr(corpus_module, "SAMPLES_DIRECTORY", tmp_path / "bundled")
    assert list_source_names(read_inputs("samples")) == [("json", ["parse.c"]), ("vm", ["vm.c"])]
    assert list_source_names(read_inputs("samples/vm")) == [("vm", ["vm.c"])]
    create_files("samples/own.c")
    assert list_source_names(read_inputs("samples")) == [("samples", ["own.c"])]


@pytest.mark.parametrize(
    ("inputs", "flags", "message"),
    [
        ("gone.c", [], "gone.c does not exist"),
        ("lau", [], "lau does not exist.*corpus.*lua"),
        (Path("lua"), [], "lua does not exist"),
        ("docs", [], "docs holds no C"),
        ("docs/a.txt", [], "a.txt is not a supported kind"),
        ("x" * 5000, [], "cannot read"),
        ([], [], "no input"),
        ("", [], "empty string"),
        (None, [], "None is not an input"),
        ("a.c", "-O2 -g", "give a list"),
        ("a.c", ["-I"], "-I has no value"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_input_raises_one_line_error(create_files, inputs, flags, message):
    create_files("docs/a.txt", "a.c")
    with pytest.raises(HeuristicsError, match=message) as exception_info:
        read_inputs(inputs, flags)
    assert "\n" not in str(exception_info.value)
