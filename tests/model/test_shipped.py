"""Each shipped model loads, uses only features that compiles compute, and reduces code size for its target."""

from collections import defaultdict
from pathlib import Path

import pytest

from harness import (
    LIBRARY,
    RARE_SITES,
    compile_with_clang,
    get_output,
    get_total_size,
    load_source,
    run_in_child,
    run_launcher,
    write_file,
)
from heuristics.compiling.build import build
from heuristics.compiling.policy import Policy
from heuristics.model.shipped import get_shipped_path, shipped_model
from heuristics.support.package_data import DATA_DIRECTORY
from lto_links import link_plain, link_with_launcher

pytestmark = pytest.mark.slow

TARGET_FLAGS = {
    "x86_64": ["--target=x86_64-linux-gnu"],
    "aarch64": ["--target=aarch64-linux-gnu"],
    "thumb": ["--target=thumbv7m-none-eabi", "-mcpu=cortex-m3"],
    "riscv32": ["--target=riscv32-unknown-elf", "-march=rv32imac"],
}
LINK_TARGETS = ("x86_64", "aarch64", "thumb")
SOURCES = [
    DATA_DIRECTORY / "samples" / name
    for name in ("json/json.c", "vm/compiler.c", "containers/graph.c", "geometry/matrix.c")
]
# The samples need only these declarations, so the tests do not depend on a C library for each target.
LIBC_DECLARATIONS = """\
#pragma once
#include <stddef.h>
void *malloc(size_t), *calloc(size_t, size_t), *realloc(void *, size_t), free(void *), abort(void);
void *memcpy(void *, const void *, size_t), *memset(void *, int, size_t);
int strcmp(const char *, const char *), strncmp(const char *, const char *, size_t);
int memcmp(const void *, const void *, size_t), printf(const char *, ...), snprintf(char *, size_t, const char *, ...);
size_t strlen(const char *);
char *strchr(const char *, int);
double strtod(const char *, char **), fabs(double), sqrt(double), sin(double), cos(double);
"""
IDENTICAL_FUNCTIONS = "void note(int);\n" + "".join(
    f"void {name}(int a) {{ note(a); note(a * 3); note(a ^ 9); note(a + 7); note(a - 1); }}\n" for name in "fg"
)
# The Thumb model was trained with these options, which are unsafe on bare-metal Thumb and therefore not offered.
WITHDRAWN_FEATURES = {"thumb": {"option_outliner_repeat", "option_outlining_inline_functions_run"}}


class FeatureRecordingPolicy(Policy):
    """Answers no, and records the names of the features that are computed for each kind."""

    def __init__(self):
        self.names = defaultdict(set)

    def decide(self, query):
        rows = query.get_function_features().values() if query.get_function_features else ()
        self.names[query.site.kind].update(query.compute_features(), *rows)
        return False


def record_feature_names(source, flags):
    recipe, bitcode = load_source(source, flags=flags)

    def compile_and_record():
        build(recipe, bitcode, policy := FeatureRecordingPolicy())
        return policy.names

    return run_in_child(compile_and_record)


@pytest.fixture(params=TARGET_FLAGS)
def target(request):
    return request.param


@pytest.fixture
def flags(target):
    for header in ("math.h", "stdio.h", "stdlib.h", "string.h"):
        write_file(f"include/{header}", '#include "libc.h"\n')
    write_file("include/libc.h", LIBC_DECLARATIONS)
    return ["-Oz", "--no-default-config", *TARGET_FLAGS[target], "-nostdlibinc", "-Iinclude"]


def test_every_shipped_model_is_tested():
    expected = {*map(get_shipped_path, TARGET_FLAGS), *(get_shipped_path(name, lto=True) for name in LINK_TARGETS)}
    expected |= {get_shipped_path(name, "-Os") for name in LINK_TARGETS} | {get_shipped_path("thumb", "-O2")}
    expected |= {
        get_shipped_path(name, level, profile=True) for name in ("thumb", "x86_64") for level in ("-O2", "-Os")
    }
    expected.add(get_shipped_path("x86_64", "-Os", lto=True, profile=True))
    assert set((DATA_DIRECTORY / "models").iterdir()) == expected


def test_model_loads_for_its_target(target):
    model = shipped_model(target)
    assert (model.target, model.level, model.objective) == (target, "-Oz", "size")
    assert model.classifiers["passes"].predictor


def test_compiles_compute_every_feature_of_the_model(target, flags):
    classifiers = shipped_model(target).classifiers
    missing = {(kind, name) for kind, classifier in classifiers.items() for name in classifier.features}
    for source in (write_file("library.c", LIBRARY), write_file("rare.c", IDENTICAL_FUNCTIONS + RARE_SITES), *SOURCES):
        missing -= {(kind, name) for kind, names in record_feature_names(source, flags).items() for name in names}
    assert {name for _, name in missing} == WITHDRAWN_FEATURES.get(target, set())


def test_model_reduces_size(target, flags):
    """The samples are not part of the training data."""
    baseline_size = model_size = 0
    for source in SOURCES:
        compile_with_clang(*flags, source)
        baseline_size += get_total_size("clang.o")
        data, stderr = run_launcher([], *flags, source)
        assert stderr == ""
        Path("model.o").write_bytes(data)
        model_size += get_total_size("model.o")
    assert model_size < 0.99 * baseline_size


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
def test_model_for_os_is_the_default_at_that_level_and_reduces_size(target, flags):
    compile_with_clang(*flags, "-Os", SOURCES[0])
    data, stderr = run_launcher([], *flags, "-Os", SOURCES[0])
    assert stderr == "" and get_total_size("ours.o") < get_total_size("clang.o")
    assert data == run_launcher(["--model", get_shipped_path(target, "-Os")], *flags, "-Os", SOURCES[0])[0]


@pytest.mark.parametrize("target", ["aarch64", "thumb"])
def test_link_time_models_for_arm_are_the_default_and_reduce_size(target, flags):
    get_output("clang", *flags, "-flto", "-c", *SOURCES)
    options = "-Wl,--unresolved-symbols=ignore-all,--undefined-glob=*,--entry=0,--icf=safe"
    arguments = [*flags, "-Qunused-arguments", "-nostdlib", "-static", options, *sorted(Path().glob("*.o"))]
    plain, default = link_plain(*arguments), link_with_launcher([], *arguments)
    explicit = link_with_launcher(["--model", get_shipped_path(target, lto=True)], *arguments, output="explicit")
    assert Path(default).read_bytes() == Path(explicit).read_bytes()
    assert get_total_size(default) < get_total_size(plain)


def test_link_time_model_also_serves_os_unless_that_level_trades():
    get_output("clang", "-Os", "-flto", "-c", *(DATA_DIRECTORY / "samples" / "vm").glob("*.c"))
    arguments = ["-Os", *sorted(Path().glob("*.o")), "-Wl,--gc-sections,--icf=safe"]
    default = link_with_launcher([], *arguments)
    per_file = link_with_launcher(["--model", get_shipped_path("x86_64", "-Os")], *arguments, output="per-file")
    assert get_total_size(default) < get_total_size(per_file)
    assert shipped_model("thumb", "-Os", lto=True).objective == "cycles"


def test_link_time_model_is_the_default_at_a_link_and_reduces_size():
    get_output("clang", "-Oz", "-flto", "-c", *(DATA_DIRECTORY / "samples" / "vm").glob("*.c"))
    arguments = [*sorted(Path().glob("*.o")), "-Wl,--gc-sections,--icf=safe"]
    plain, default = link_plain(*arguments), link_with_launcher([], *arguments)
    explicit, per_file = (
        link_with_launcher(["--model", get_shipped_path("x86_64", lto=lto)], *arguments, output=f"lto-{lto}")
        for lto in (True, False)
    )
    assert Path(default).read_bytes() == Path(explicit).read_bytes()
    assert get_total_size(default) < get_total_size(per_file) < get_total_size(plain)
    assert get_output(f"./{default}") == get_output(f"./{plain}")
