import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

from heuristics.errors import HeuristicsError
from heuristics.inputs import corpus as corpus_module
from heuristics.inputs.corpus import corpus
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import DEFAULT_FLAGS

MANIFEST = """
[tiny]
split = "train"
package = "tiny"
version = "1.0"
sha256 = ""
sources = ["lib/*.c"]
flags = ["-DFIRST=1"]
driver = "tiny.c"
run = "{exe} {drivers}/script"
"""
PROGRAM_KEYS = """
program.sources = ["lib/*.c", "tool/*.c"]
program.driver = ""
program.run = "{exe} tool"
"""


def list_project_names(name):
    return [project.name for project in corpus(name)]


def build_and_run(project, directory):
    sources = [*project.sources, project.driver] if project.driver else project.sources
    objects = [directory / f"{index}.o" for index in range(len(sources))]
    for source, path in zip(sources, objects, strict=True):
        subprocess.run(["clang", *source.flags, "-c", source.argument, "-o", path], cwd=source.directory, check=True)
    subprocess.run(["clang", "--driver-mode=g++", "-fuse-ld=lld", *objects, "-o", directory / "exe"], check=True)
    return subprocess.check_output([arg.replace("{exe}", str(directory / "exe")) for arg in shlex.split(project.run)])


def test_each_kernel_is_a_separate_project():
    files = sorted(corpus_module.KERNELS.glob("*/*"), key=lambda file: file.stem)
    assert len(files) == 20
    assert corpus("kernels") == [project for file in files for project in corpus(f"kernels/{file.stem}")]
    assert [Path(source.path) for project in corpus("kernels") for source in project.sources] == files
    assert {project.sources[0].flags for project in corpus("kernels")} == {DEFAULT_FLAGS}


def test_the_kernels_alternate_between_disjoint_splits():
    all_names = sorted(set(list_project_names("kernels")))
    assert (list_project_names("kernels/train"), list_project_names("kernels/test")) == (
        all_names[::2],
        all_names[1::2],
    )


@pytest.mark.parametrize("name", ["crc", "sparse", "heap"])
def test_a_kernel_prints_the_same_at_any_level(name, tmp_path):
    unoptimised, optimised = (
        read_inputs(f"kernels/{name}", [level, "-Wall", "-Wextra", "-Werror"]) for level in ("-O0", "-O3")
    )
    assert build_and_run(*unoptimised, tmp_path) == build_and_run(*optimised, tmp_path) != b""


@pytest.mark.parametrize("read_corpus", [corpus, read_inputs])
def test_error_lists_kernels_only_for_a_kernel_name(read_corpus):
    with pytest.raises(HeuristicsError, match="kernels/NAME") as exception_info:
        read_corpus("lau")
    assert "kernels/crc" not in str(exception_info.value)
    with pytest.raises(HeuristicsError, match=r"kernels/train.*kernels/crc"):
        read_corpus("kernels/cr")


@pytest.fixture
def drivers(create_files, tmp_path, monkeypatch):
    """Replace the corpus by the project of `MANIFEST`, and return the directory of its driver."""
    drivers = tmp_path / "Jo's drivers"
    create_files("corpus.toml", text=MANIFEST)
    create_files("top/lib/tiny.h", text="int third(void);")
    create_files("top/lib/tiny.c", text="int third(void) { return 3; }")
    main = 'int main(int n, char **argv) { printf("%d%d%d %s", FIRST, SECOND, third(), argv[n - 1]); }'
    create_files("Jo's drivers/tiny.c", text=f'#include <stdio.h>\n#include "lib/tiny.h"\n{main}')
    monkeypatch.setattr(corpus_module, "MANIFEST_PATH", tmp_path / "corpus.toml")
    monkeypatch.setattr(corpus_module, "DRIVERS_DIRECTORY", drivers)
    monkeypatch.setattr(corpus_module, "unpack_archive", lambda archive: tmp_path / "top")
    return drivers


def test_driver_gets_all_flags_and_run_command_quotes_its_path(drivers, tmp_path):
    (project,) = read_inputs("tiny", ["-DSECOND=2"])
    assert len(project.sources) == 1
    assert build_and_run(project, tmp_path).decode() == f"123 {drivers}/script"


def test_driver_is_a_source_under_lto(drivers, tmp_path):
    (project,) = read_inputs("tiny", ["-DSECOND=2", "-flto"])
    assert ([source.name for source in project.sources], project.driver) == (["tiny.c", "driver/tiny.c"], None)
    assert build_and_run(project, tmp_path).decode() == f"123 {drivers}/script"


@pytest.mark.parametrize("get_input", [str, corpus])
def test_program_keys_apply_only_under_lto(drivers, create_files, tmp_path, get_input):
    create_files("corpus.toml", text=MANIFEST + PROGRAM_KEYS)
    main = 'int main(int n, char **argv) { printf("%d %s", third(), argv[1]); }'
    create_files("top/tool/main.c", text=f'#include <stdio.h>\n#include "../lib/tiny.h"\n{main}')
    (per_file,) = read_inputs(get_input("tiny"), ["-DSECOND=2", "-flto", "-fno-lto"])
    assert [source.name for source in per_file.sources] == ["tiny.c"]
    assert build_and_run(per_file, tmp_path).decode() == f"123 {drivers}/script"
    (program,) = read_inputs(get_input("tiny"), ["-flto=thin"])
    assert build_and_run(program, tmp_path) == b"3 tool"
    assert read_inputs(program, ["-flto"])[0].sources[-1].name == "tool/main.c"


def test_the_driver_of_a_header_only_library_is_its_source(drivers, create_files, tmp_path):
    create_files("corpus.toml", text=MANIFEST.replace('sources = ["lib/*.c"]', ""))
    create_files("top/lib/tiny.h", text="static int get_answer(void) { return FIRST + 41; }")
    main = 'int main(void) { printf("%d", get_answer()); }'
    (drivers / "tiny.c").write_text(f'#include <stdio.h>\n#include "lib/tiny.h"\n{main}')
    for flags in ([], ["-flto"]):
        (project,) = read_inputs("tiny", flags)
        assert ([source.name for source in project.sources], project.driver) == (["tiny.c"], None)
        assert build_and_run(project, tmp_path) == b"42"


def test_no_package_of_a_test_project_is_in_another_split():
    projects, workloads = (
        tomllib.loads(path.read_text()).values() for path in (corpus_module.MANIFEST_PATH, corpus_module.WORKLOADS_PATH)
    )
    test_packages = {entry["package"] for entry in projects if entry["split"] == "test"}
    other_entries = [*workloads, *(entry for entry in projects if entry["split"] != "test")]
    assert len(test_packages) >= 8
    assert not test_packages & {entry["package"] for entry in other_entries}


def test_every_project_outside_the_scale_split_can_run_under_lto():
    entries = tomllib.loads(corpus_module.MANIFEST_PATH.read_text()).values()
    assert all("run" in entry | entry.get("program", {}) for entry in entries if entry["split"] != "scale")


def test_the_manifest_names_exactly_the_shipped_drivers():
    manifests = [
        tomllib.loads(path.read_text()) for path in (corpus_module.MANIFEST_PATH, corpus_module.WORKLOADS_PATH)
    ]
    entries = [entry for manifest in manifests for entry in manifest.values()]
    entries += [entry["program"] for entry in entries if "program" in entry]
    referenced = {entry["driver"] for entry in entries if entry.get("driver")}
    referenced.update(path for entry in entries for path in re.findall(r"\{drivers}/(\S+)", entry.get("run", "")))
    files = [file for file in corpus_module.DRIVERS_DIRECTORY.rglob("*.*") if file.suffix != ".h"]
    assert referenced == {str(file.relative_to(corpus_module.DRIVERS_DIRECTORY)) for file in files}
