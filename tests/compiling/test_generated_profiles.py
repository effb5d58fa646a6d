"""Generated programs behave as under plain clang with a profile, whose counts are random and so contradict the run."""

import shutil
from random import Random

import pytest
from program_generator.comparison import Comparer, LinkComparer
from program_generator.program import generate_program

import heuristics as hx
from harness import get_output, write_file
from heuristics.llvm.elf.reader import Elf

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(shutil.which, ("qemu-arm", "qemu-aarch64", "arm-none-eabi-gcc"))),
        reason="needs qemu-user and gcc-arm-none-eabi",
    ),
]


def add_random_profile(program, directory, seed):
    source, image, counters = directory / program.file_name, directory / "image", directory / "counters"
    get_output("clang", *program.flags, "-fprofile-generate", "-c", write_file(source, program.source), "-o", "gen.o")
    get_output("ld.lld", "--unresolved-symbols=ignore-all", "--noinhibit-exec", "gen.o", "-o", image)
    (size,) = (section.size for section in Elf(image.read_bytes()).sections if section.name == "__llvm_prf_cnts")
    counts = Random(seed).choices((0, 0, 1, 30, 1000, 100_000), k=size // 8)
    counters.write_bytes(b"".join(count.to_bytes(8, "little") for count in counts))
    profile = hx.convert_counters(image, counters, directory / "random.profdata")
    return program._replace(flags=(*program.flags, f"-fprofile-use={profile}"))


@pytest.mark.parametrize(("comparer_type", "seed"), [(Comparer, 0), (Comparer, 14), (Comparer, 15), (LinkComparer, 20)])
def test_program_behaves_as_under_plain_clang(tmp_path, comparer_type, seed):
    program = add_random_profile(generate_program(seed), tmp_path, seed)
    result = comparer_type(tmp_path).compare_program(program, "random", seed)
    assert result.failures == []
    assert result.yes_counts["goal"]
