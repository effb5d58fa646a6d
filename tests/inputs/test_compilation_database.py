import json
from pathlib import Path

import pytest

from heuristics.errors import HeuristicsError
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import Project, Source

DATABASE = Path("app/build/commands.json")


@pytest.fixture(autouse=True)
def _create_sources(create_files):
    create_files("app/src/a.c", "app/src/sub/a.c", str(DATABASE))


def create_entry(command="cc -c ../src/a.c", file="../src/a.c"):
    return {"directory": ".", "file": file, "command" if isinstance(command, str) else "arguments": command}


def read_entries(*entries, flags=()):
    DATABASE.write_text(json.dumps(entries))
    (project,) = read_inputs(DATABASE, flags)
    return project


def test_entry_keeps_flags_and_directory_and_appends_extra_flags(tmp_path):
    project = read_entries(create_entry("cc -I../inc -MD -MT a.o -MF a.d -o a.o -c ../src/a.c"), flags=["-Imine"])
    flags = ("-I../inc", "-Oz", f"-I{tmp_path}/mine")
    assert project == Project("app", (Source("a.c", f"{tmp_path}/app/src/a.c", flags, f"{tmp_path}/app/build"),))


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("cc -O2 -c ../src/a.c", ("-O2",)),
        ("cc -O2 -c -- ../src/a.c", ("-O2",)),
        ('cc "-DA=two words" -DB=\\"1\\" -c ../src/a.c', ("-DA=two words", '-DB="1"', "-Oz")),
        (["cc", "-D", 'A="x y"', "-c", "../src/a.c"], ("-D", 'A="x y"', "-Oz")),
        ("/usr/bin/ccache gcc -g -c ../src/a.c", ("-g", "-Oz")),
        ("sccache g++ -c ../src/a.c", ("-x", "c++", "-Oz")),
        ("g++ -x c -c ../src/a.c", ("-x", "c", "-Oz")),
        ("ccache heuristics cc --model m.json --tries=3 --strict clang -Os -c ../src/a.c", ("-Os",)),
        ("cc -Os -Werror -fno-tree-pre --param max-unroll-times=2 -Wall -c ../src/a.c", ("-Os", "-Wall")),
        ("gcc -Os -fno-tree-pre -fsingle-precision-constant -fwrapv -c ../src/a.c", ("-Os", "-fwrapv")),
        ("gcc -Os -fno-tree-vectorize -c ../src/a.c", ("-Os", "-fno-tree-vectorize")),
        ("clang -Os -Werror -fstack-usage -Wa,-a,-ad,-alms=a.lst -c ../src/a.c", ("-Os", "-Werror")),
        ("gcc -Os -Wa,-adhln=a.lst,--noexecstack,-al -c ../src/a.c", ("-Os", "-Wa,--noexecstack")),
    ],
)
def test_flags_are_extracted_from_commands(command, flags):
    assert read_entries(create_entry(command)).sources[0].flags == flags


def test_flags_that_only_gcc_knows_are_dropped_with_one_note(capsys):
    command = "aarch64-linux-gnu-gcc -Os -free -Wp,-MT,a.o -fno-such-pass -msse2 -ffixed-x18 -c a.c"
    project = read_entries(create_entry(command), create_entry(command, "../src/sub/a.c"))
    assert {source.flags for source in project.sources} == {("--target=aarch64-linux-gnu", "-Os", "-ffixed-x18")}
    (note,) = capsys.readouterr().err.splitlines()
    assert note.endswith("without -Wp,-MT -fno-such-pass -free -msse2")


def test_configuration_files_are_expanded_before_other_flags(create_files, tmp_path):
    create_files("app/build/cfg/outer.cfg", text="# -DCOMMENT\n-O2 -I<CFGDIR>/include \\\n -DA $-lm\n@inner.cfg")
    create_files("app/build/cfg/inner.cfg", text="-fwrapv -fstack-usage")
    project = read_entries(create_entry("clang -Os --config=cfg/outer.cfg -c ../src/a.c"))
    assert project.sources[0].flags == ("-O2", f"-I{tmp_path}/app/build/cfg/include", "-DA", "-fwrapv", "-Os")


def test_response_files_are_expanded(create_files):
    create_files("app/build/outer.rsp", text='-DA "-Iwith space"\r\n@inner.rsp')
    create_files("app/build/inner.rsp", text="-Os -o a.o")
    assert read_entries(create_entry("cc @outer.rsp -c ../src/a.c")).sources[0].flags == ("-DA", "-Iwith space", "-Os")


def test_only_the_first_entry_of_each_c_file_is_used(tmp_path):
    project = read_entries(
        create_entry("cc -O1 -c a.c", "../src/sub/a.c"),
        create_entry("cc -O2 -c a.c"),
        create_entry("cc -O3 -c a.c", f"{tmp_path}/app/src/a.c"),
        create_entry("cc -c start.S", "start.S"),
        create_entry("cc -x c-header -c cmake_pch.h.c", "cmake_pch.h.c"),
    )
    assert [(source.name, source.flags) for source in project.sources] == [("a.c", ("-O2",)), ("sub/a.c", ("-O1",))]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_result_is_independent_of_encoding_and_line_endings(encoding):
    expected = read_entries(create_entry("cc -DNAME=é -c a.c"))
    text = json.dumps([create_entry("cc -DNAME=é -c a.c")], indent=1, ensure_ascii=False)
    DATABASE.write_text(text, encoding=encoding, newline="\r\n")
    assert read_inputs(DATABASE) == [expected]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b'["\xe9"]', "not valid JSON"),
        ({"version": 1}, "not a compilation database"),
        ([], "lists no C"),
        ([create_entry(), 7], "entry 2: it is not a JSON object"),
        ([{"directory": ".", "file": "a.c"}], '"command" is missing'),
        ([{"command": "cc", "file": "a.c"}], '"directory" is missing'),
        ([create_entry(["cc", 1])], "not a list of strings"),
        ([create_entry('cc "-DA')], "No closing quotation"),
        ([create_entry("ccache")], "names no compiler"),
        ([create_entry("cc -O2")], "names no file"),
        (b"[" * 1_000_000, "not valid JSON"),
        ([create_entry("/gone/arm-absent-eabi-gcc -c a.c")], "arm-absent-eabi-gcc was not found"),
        ([create_entry("cc @gone.rsp")], "cannot read the response file"),
        ([create_entry("cc @loop.rsp")], "includes itself"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_malformed_database_raises_one_line_error(create_files, content, message):
    create_files("app/build/loop.rsp", text="@loop.rsp")
    DATABASE.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(HeuristicsError, match=message) as exception_info:
        read_inputs(DATABASE)
    assert "\n" not in str(exception_info.value)
