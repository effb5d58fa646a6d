"""Do generated programs still behave as under plain clang when a flag changes the ABI and yeses are forced?"""

import argparse
import sys
import tempfile
from itertools import count, islice
from pathlib import Path
from random import Random

from program_generator.comparison import Comparer
from program_generator.program import generate_program
from program_generator.targets import choose_target

ABI_FLAGS = [
    ("x86_64", "-fpack-struct -fshort-enums -fshort-wchar -funsigned-char"),
    ("x86_64", "-mcmodel=large -mstack-alignment=32 -mstackrealign -fpatchable-function-entry=5,2"),
    ("x86_64", "-fsanitize=kcfi -mms-bitfields -mlong-double-64"),
    ("x86_64", "-fsanitize=function,array-bounds -fsanitize-trap=all"),
    ("x86_64-c++", "-fclang-abi-compat=6 -fshort-enums -fno-threadsafe-statics"),
    ("aarch64-linux", "-ffixed-x18 -ffixed-x20 -ffixed-x9 -fpatchable-function-entry=2"),
    ("aarch64-bare", "-fcall-saved-x10 -fcall-saved-x11 -fcall-saved-x18 -mstrict-align"),
    ("cortex-m3", "-ffixed-r9 -fropi -fno-pic -fshort-enums -fshort-wchar"),
    ("cortex-m3", "-fno-pic -mlong-calls -mframe-chain=aapcs -fno-omit-frame-pointer"),
    ("cortex-m3", "-mcpu=cortex-m4 -mfloat-abi=softfp -mfpu=fpv4-sp-d16 -mno-unaligned-access"),
]


def compare_under_flags(comparer, target_name, flags, program_count):
    """Yield the result of each of `program_count` programs for `target_name`, under `flags` with forced yeses."""
    seeds = (seed for seed in count() if choose_target(Random(seed)).name == target_name)
    for seed in islice(seeds, program_count):
        program = generate_program(seed)
        # The program's fixed second file must have the same ABI.
        target = program.target._replace(name=f"{target_name}{flags}", flags=(*program.target.flags, *flags.split()))
        program = program._replace(target=target, flags=(*program.flags, *flags.split()))
        yield comparer.compare_program(program, "forced", seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=4, help="the number of programs for each set of flags")
    program_count, has_failed = parser.parse_args().programs, False
    with tempfile.TemporaryDirectory() as directory:
        comparer = Comparer(Path(directory))
        for target_name, flags in ABI_FLAGS:
            results = list(compare_under_flags(comparer, target_name, flags, program_count))
            yes_count = sum(sum(result.yes_counts.values()) for result in results)
            failures = [f"seed {result.seed}: {failure}" for result in results for failure in result.failures]
            print(f"{target_name} {flags}: {yes_count} yeses", *failures, sep="\n    ", flush=True)
            # A program that fails under plain clang has no reference.
            has_failed |= any("plain clang:" not in failure for failure in failures) or not yes_count
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
