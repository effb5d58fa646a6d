"""Random decisions preserve the behaviour of a program."""

import random
import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import compile_with_policy, get_output, link_and_run
from heuristics.compiling.policy import Policy
from heuristics.decisions.registry import DEFAULT_RUNTIME_KINDS

pytestmark = pytest.mark.slow


class RandomPolicy(Policy):
    def __init__(self, seed):
        self.random = random.Random(seed)

    def decide(self, query):
        return query.worth_asking and self.random.random() < 0.3


def find_cross_tools(target):
    emulator = f"qemu-{target.split('-')[0]}"
    libraries = list(Path("/usr/lib/gcc-cross", target).glob("*/libgcc.a"))
    if not (shutil.which(emulator) and libraries and Path("/usr", target, "lib/libc.a").exists()):
        pytest.skip(f"needs {emulator}, and the C library and libgcc for {target}: see .ci/run")
    flags = ["--no-default-config", f"--target={target}", "-isystem", f"/usr/{target}/include"]
    return flags, ["-static", "-Wl,-z,execstack", f"--gcc-install-dir={libraries[0].parent}"], [emulator]


@pytest.mark.parametrize(
    ("sample", "target"),
    [
        *((sample, None) for sample in ("codec", "containers", "geometry", "json", "ledger", "vm")),
        ("json", "aarch64-linux-gnu"),
        ("vm", "mipsel-linux-gnu"),
    ],
)
def test_random_decisions_preserve_sample_output(sample, target):
    flags, link_flags, emulator = find_cross_tools(target) if target else ([], [], [])
    sources = [source.path for source in hx.corpus(f"samples/{sample}")[0].sources]
    objects, kinds = [f"{Path(source).stem}.o" for source in sources], set()
    for source, name in zip(sources, objects, strict=True):
        result = compile_with_policy(source, RandomPolicy(f"{sample}/{name}"), flags=["-Oz", *flags])
        Path(name).write_bytes(result.data)
        kinds |= {site.kind for site in result.yeses}
    assert kinds >= {"inline", "passes", "regalloc"}
    driver = "clang++" if sources[0].endswith(".cpp") else "clang"
    for name, inputs in (("actual", objects), ("plain", sources)):
        get_output(driver, *flags, *link_flags, "-fuse-ld=lld", *inputs, "-lm", "-o", name)
    assert get_output(*emulator, "./actual") == get_output(*emulator, "./plain") != ""


@pytest.mark.parametrize("kernel", ["bignum", "convolution", "nbody", "sparse"])
def test_random_runtime_decisions_preserve_kernel_output(kernel):
    source = hx.corpus(f"kernels/{kernel}")[0].sources[0].path
    result = compile_with_policy(source, RandomPolicy(kernel), DEFAULT_RUNTIME_KINDS, flags=["-O3"])
    assert {site.kind for site in result.yeses} >= {"unroll", "passes"}
    Path("actual.o").write_bytes(result.data)
    assert link_and_run("--driver-mode=g++", "actual.o") == link_and_run("-O3", source, "-lstdc++", "-lm")
