"""Link a project's objects, count the cycles of a run, and measure its flash."""

import shlex
from collections.abc import Collection, Sequence
from typing import NamedTuple

from heuristics.errors import CompileError, HeuristicsError
from heuristics.inputs.bare_metal import get_link_command
from heuristics.inputs.project import Project
from heuristics.inputs.whole_program import get_program_source
from heuristics.llvm.driver.clang import Setup, read_setup
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.linker import link_objects, run_link
from heuristics.llvm.toolchain import Toolchain, find_tool, find_toolchain
from heuristics.objectives.cycles.callgrind import trace_program
from heuristics.objectives.cycles.emulator import find_emulator, run_image
from heuristics.objectives.cycles.image import Image, OwnFunctions, find_own_functions
from heuristics.objectives.cycles.profile import Profile, Profiler
from heuristics.objectives.cycles.timing import Core, load_core
from heuristics.objectives.cycles.x86_profile import build_x86_profile
from heuristics.objectives.runtime.harness import Command, create_harness
from heuristics.support.cache import compute_sha256
from heuristics.support.faults import was_killed

_MAX_BASELINE_BLOCK_COUNT = 200_000_000
# A run that executes this many times the baseline's blocks, and the margin besides, is taken to hang.
_BLOCK_LIMIT_FACTOR, _BLOCK_LIMIT_MARGIN = 20, 100_000
# callgrind cannot stop at a number of blocks, so that limit becomes one on CPU time.
_CALLGRIND_START_SECONDS, _CALLGRIND_BLOCKS_PER_SECOND = 10, 4_000_000


class CycleMeasurement(NamedTuple):
    """The size and the estimated speed of one build of a program."""

    flash: int
    """The bytes of the project's own code and data that the linker keeps."""
    cycles: int
    """The cycles in the project's own functions."""
    total_cycles: int
    """`cycles`, plus those in the C library, libgcc, the runtime and the driver."""
    function_cycles: dict[str, int]
    """The part of `cycles` in each executed function."""
    library_cycles: dict[str, int]
    """The cycles outside the project, by the function of the project that called that code."""
    block_counts: dict[int, int]
    """How often the block at each address of the image ran."""
    output_digest: str
    """The SHA-256 of the program's output."""


class CycleHarness(NamedTuple):
    """The commands that link and run one project."""

    setup: Setup
    core: Core | None
    """None for x86-64, which runs under callgrind."""
    link: list[str]
    args: list[str]
    driver_objects: list[bytes]
    directory: str
    flash_link: str
    """A link of the project's objects alone, which keeps what `main` and the driver need."""

    def profile_baseline(self, objects: Sequence[bytes]) -> Profile:
        """Run the build `objects`, whose failure is the user's error."""
        try:
            profile = self._run_objects(objects, find_own_functions(objects), _MAX_BASELINE_BLOCK_COUNT)
        except CompileError as error:
            if was_killed(error):
                raise
            raise HeuristicsError(f"the program does not link and run before any flip: {error}") from None
        if not profile.own_cycles:
            raise HeuristicsError("the program executes none of the project's functions, or its link strips symbols")
        return profile

    def profile_candidate(
        self,
        objects: Sequence[bytes],
        reference: Profile,
        own_functions: OwnFunctions | None = None,
        logged_names: Collection[str] | None = None,
    ) -> Profile:
        """Run the build `objects`. Raise `CompileError` if it fails, hangs, or prints other than `reference` did.

        The profile need cover only the functions `logged_names`, if they are given.
        """
        max_block_count = _BLOCK_LIMIT_FACTOR * sum(reference.block_counts.values()) + _BLOCK_LIMIT_MARGIN
        profile = self._run_objects(
            objects, own_functions or find_own_functions(objects), max_block_count, logged_names
        )
        if profile.output_digest != reference.output_digest:
            raise CompileError("its output differs from the baseline's")
        return profile

    def build_measurement(self, objects: Sequence[bytes], profile: Profile) -> CycleMeasurement:
        flash = link_objects(self.setup, objects, self.flash_link).size.total
        function_cycles = {name: cycles for name, cycles in sorted(profile.function_cycles.items()) if name}
        return CycleMeasurement(
            flash,
            profile.own_cycles,
            profile.total_cycles,
            function_cycles,
            profile.library_cycles,
            profile.block_counts,
            profile.output_digest,
        )

    def _run_objects(
        self,
        objects: Sequence[bytes],
        own_functions: OwnFunctions,
        max_block_count: int,
        logged_names: Collection[str] | None = None,
    ) -> Profile:
        data = run_link(self.link, [*self.driver_objects, *objects])
        if not self.core:
            seconds = _CALLGRIND_START_SECONDS + max_block_count // _CALLGRIND_BLOCKS_PER_SECOND
            return build_x86_profile(Elf(data), own_functions, trace_program(data, self.args, self.directory, seconds))
        profiler = Profiler(image := Image(Elf(data), own_functions), self.core, max_block_count)
        output = run_image(
            data, self.args, self.directory, image.find_address_ranges(logged_names), profiler.add_blocks
        )
        return profiler.build_profile(compute_sha256(output))


def create_cycle_harness(toolchain: Toolchain, project: Project, link: str | None, run: Command | None) -> CycleHarness:
    if callable(run):
        raise HeuristicsError("objective='cycles' needs run to be a command, not a function in the JIT")
    setup = read_setup(toolchain, project.sources[0].flags)
    core, run = None if setup.target == "x86_64" else load_core(setup.cpu), run or project.run or "{exe}"
    if core:
        find_emulator()
        harness = create_harness(toolchain, project, link or get_link_command(setup), run)
        link_args = harness.link
    else:
        find_tool("valgrind")
        harness = create_harness(toolchain, project, link, run)
        # callgrind takes three times as long to start a program that loads shared libraries.
        link_args = harness.link if link or get_program_source(project.sources) else [*harness.link, "-static"]
    program, *args = shlex.split(run)
    if program != "{exe}":
        raise HeuristicsError(f"--run {run!r} must start with {{exe}}, which the emulator runs")
    symbols = (symbol for data in harness.driver_objects for symbol in Elf(data).symbols)
    roots = {"main", *(symbol.name for symbol in symbols if not symbol.section_index and not symbol.is_local)}
    options = ["--gc-sections", "--unresolved-symbols=ignore-all", *(f"--undefined={name}" for name in sorted(roots))]
    flash_link = shlex.join([find_tool("ld.lld", toolchain), *options, "{objects}", "-o", "{exe}"])
    return CycleHarness(setup, core, link_args, args, harness.driver_objects, harness.directory, flash_link)


def measure_cycles(project: Project, objects: Sequence[bytes], *, run: str | None = None) -> CycleMeasurement:
    """Link objects for Cortex-M or x86-64, run them under `qemu-arm` or callgrind, and measure flash and cycles.

    Parameters
    ----------
    project : Project
        The program. The flags of its sources select the core, and its driver is linked with `objects`.
    objects : sequence of bytes
        The object files of the project's sources, from any compiler and at any level.
    run : str, optional
        `{exe}`, followed by the program's arguments. The default is the project's command, or else `{exe}`.

    Returns
    -------
    CycleMeasurement
        The flash and the cycles.
    """
    harness = create_cycle_harness(find_toolchain(), project, None, run)
    return harness.build_measurement(objects, harness.profile_baseline(objects))
