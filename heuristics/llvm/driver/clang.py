"""Invocations of the user's clang: running the front end, printing the pass pipeline, and emitting the object."""

import os
import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from heuristics.errors import CompileError
from heuristics.llvm.driver.assembly_includes import is_missing_include_error, may_include_files, resolve_included_files
from heuristics.llvm.driver.back_end_job import BackEndJob, create_back_end_job
from heuristics.llvm.driver.commands import (
    EMIT_ASSEMBLY,
    EMIT_BITCODE,
    EMIT_OBJECT,
    DriverJob,
    parse_target,
    read_compilation,
)
from heuristics.llvm.driver.flags import get_back_end_flags, split_options
from heuristics.llvm.driver.pass_pipeline import PROFILE_USE_PASS, UnsupportedJobError, load_cached, read_pipeline
from heuristics.llvm.driver.profile_flags import REMAPPING_PATH_PREFIX, get_joined_path, list_profile_flags
from heuristics.llvm.toolchain import Toolchain, run_tool

_NO_PASSES = "-disable-llvm-passes"
_FP_MODULE_FLAG_VERSION = 23  # From this version on, a module flag carries finite math to the Arm back end.
_SECTION_FLAGS = ("-ffunction-sections", "-fdata-sections")
# Use-list order affects later passes, so bitcode must preserve it for the object to be identical to clang's.
UNOPTIMISED_BITCODE_FLAGS = ("-c", "-emit-llvm", "-Xclang", _NO_PASSES, "-Xclang", "-emit-llvm-uselists", "-o", "-")
UNOPTIMISED_CC1_FLAGS = (EMIT_BITCODE, _NO_PASSES, "-emit-llvm-uselists")
# The front end has already printed the warnings about flags.
_FLAG_WARNING = re.compile(rb"'.*' is not a recognized (?:feature|processor) .*|\d+ warnings? generated\.")

# clang sets these through its C++ interface, and the printed pipeline does not carry them.
# At -Os and -Oz they affect only functions without `optsize`, which IR from another front end can have.
_LEVEL_OPTIONS = {
    "-O3": ("-inlinedefault-threshold=250", "-locally-hot-callsite-threshold=525", "-unroll-threshold-default=300"),
    "-Os": ("-inlinedefault-threshold=50",),
    "-Oz": ("-inlinedefault-threshold=5",),
}


class Setup(NamedTuple):
    """The configuration with which one clang, under given flags, optimises bitcode and generates code.

    Parameters
    ----------
    toolchain : Toolchain
        The clang and its libLLVM.
    flags : tuple of str
        The driver flags that code generation needs.
    pipeline : str
        The pass pipeline, in the syntax of `opt -passes`.
    level : str
        The optimisation level, such as `-Oz`.
    triple, cpu, features, abi : str
        The target triple, CPU name, comma-separated target features and ABI name.
    relocation, code_model : str
        The values of `-mrelocation-model` and `-mcmodel`.
    options : tuple of str
        LLVM's command-line options, as given to `-mllvm`.
    has_fast_fp_contract : bool
        Whether `-ffp-contract=fast` is in effect.
    is_single_threaded : bool
        Whether `-mthread-model single` is in effect.
    job : BackEndJob
        The `-cc1` options with which clang generates code. If there are none, its driver derives them from `flags`.
    has_finite_math_attribute : bool
        Whether an Arm object must record `-ffinite-math-only`, and the bitcode does not say so.
    has_profile : bool
        Whether the code is compiled with an instrumentation profile.
    profile_path, remapping_path : str
        The profile and its `-fprofile-remapping-file`. Empty if there is none, or if the counts are in the bitcode.
    """

    toolchain: Toolchain
    flags: tuple[str, ...]
    pipeline: str
    level: str
    triple: str
    cpu: str
    features: str
    abi: str
    relocation: str
    code_model: str
    options: tuple[str, ...]
    has_fast_fp_contract: bool = False
    is_single_threaded: bool = False
    job: BackEndJob = BackEndJob()
    has_finite_math_attribute: bool = False
    has_profile: bool = False
    profile_path: str = ""
    remapping_path: str = ""

    @property
    def target(self) -> str:
        return parse_target(self.triple)

    @property
    def has_source_only_options(self) -> bool:
        """Whether an option is set that clang applies to source code but not to bitcode, so it must be emulated."""
        return self.has_fast_fp_contract or self.is_single_threaded or self.has_finite_math_attribute

    @property
    def has_ir_profile(self) -> bool:
        """Whether the optimiser reads the profile. The front end reads one from `-fprofile-instr-generate`."""
        return PROFILE_USE_PASS in self.pipeline

    @property
    def needs_source_for_baseline(self) -> bool:
        """Whether `compile_bitcode` cannot give the object that clang makes of the source."""
        return self.has_source_only_options or self.has_ir_profile

    @property
    def optimises_for_size(self) -> bool:
        return self.level in ("-Os", "-Oz")

    @property
    def reproduces_clang(self) -> bool:
        """Whether the package's pipeline gives an object identical to clang's when every decision is no."""
        return self.optimises_for_size and self.toolchain.is_fully_supported and not self.has_source_only_options

    @property
    def outlines_by_default(self) -> bool:
        has_outliner = self.target.startswith(("aarch64", "thumb", "riscv"))
        return has_outliner and self.level == "-Oz" and not self.disables_outlining

    @property
    def has_function_sections(self) -> bool:
        return self.job.has_flag("-ffunction-sections")

    @property
    def disables_outlining(self) -> bool:
        return "-enable-machine-outliner=never" in self.options

    @property
    def is_bare_metal(self) -> bool:
        """Whether the triple names no operating system. There, a linker script may place functions by name."""
        return self.triple.split("-")[2:3] in (["none"], ["unknown"], [])

    @property
    def with_function_sections(self) -> Setup:
        """A copy of this setup with a section for each function and variable."""
        return self if all(map(self.job.has_flag, _SECTION_FLAGS)) else self.add_cc1_flags(*_SECTION_FLAGS)

    def with_stack_usage_file(self, path: str) -> Setup:
        """Return a copy of this setup that writes the report of -fstack-usage to `path`."""
        return self.add_cc1_flags("-stack-usage-file", path)

    def add_cc1_flags(self, *flags: str) -> Setup:
        """Return a copy of this setup whose code generation also gets the `-cc1` arguments `flags`."""
        return self._replace(job=self.job.add_flags(*flags))


class ClangOutput(NamedTuple):
    data: bytes
    warnings: bytes


def read_setup(toolchain: Toolchain, flags: Sequence[str], job: DriverJob | None = None) -> Setup:
    """Return the setup for the driver's `flags`. Raise `CompileError` if the package cannot optimise under them.

    `job` is the `-cc1` job that the driver made of `flags` for a real source file, if there is one.
    """
    flags = (*get_back_end_flags(flags), *list_profile_flags(flags)) if not job else tuple(flags)
    job = job or read_driver_job(toolchain, flags)
    try:
        return _create_setup(toolchain, get_back_end_flags(flags), job)
    except UnsupportedJobError as error:
        raise CompileError(f"{_find_unsupported_flag(toolchain, flags, str(error))} {error}") from None


def read_driver_job(toolchain: Toolchain, flags: Sequence[str]) -> DriverJob:
    """Return the job that generates code for a C file under `flags`."""

    def query_job() -> Sequence[str]:
        args = [*flags, "-Qunused-arguments", "-c", "-x", "c", "/dev/null", "-o", "/dev/null"]
        return next((job.args for job in read_compilation(toolchain.clang, args).jobs[::-1] if job.action), ())

    # The meaning of these is not in the key, and a cache directory may be shared between machines.
    is_cacheable = not any(flag.endswith("=native") or flag.startswith("--config") for flag in flags)
    is_cacheable = is_cacheable and not list_profile_flags(flags)  # The driver reads the profile.
    if not (args := load_cached(toolchain, ("job", tuple(flags)), query_job) if is_cacheable else query_job()):
        raise CompileError(f"clang generates no code under {' '.join(flags)}")
    return DriverJob(tuple(args))


def _create_setup(toolchain: Toolchain, flags: tuple[str, ...], driver_job: DriverJob) -> Setup:
    if driver_job.action not in (EMIT_OBJECT, EMIT_ASSEMBLY):
        raise UnsupportedJobError("makes clang emit IR, not machine code")
    job = create_back_end_job(driver_job)
    if (level := job.level) == "-O0":
        raise CompileError(f"there is nothing to decide at {level}")
    profile_path = get_joined_path(driver_job.args)
    profile_args = [arg for arg in driver_job.args if arg.startswith("-fprofile-instrument-use")]
    if profile_path and not os.path.isfile(profile_path):
        raise CompileError(f"the profile {profile_path} is not a regular file")
    pipeline, options = read_pipeline(toolchain, job, profile_args), job.get_values("-mllvm")
    if PROFILE_USE_PASS in pipeline:
        options.insert(0, "-inline-deferral")
    pipeline_level = "-O2" if level in ("-Os", "-Oz") and not toolchain.has_size_pipelines else level
    if pipeline_level in ("-Os", "-Oz"):  # The printed pipeline omits this parameter.
        pipeline = pipeline.replace(",ipsccp,", ",ipsccp<no-func-spec>,")
    # clang passes the language's options to the target machine only for source input.
    is_source = driver_job.language != "ir"
    is_arm = job.get_value("-triple").startswith(("thumb", "arm"))
    is_finite_math = is_source and job.has_flag("-menable-no-infs") and job.has_flag("-menable-no-nans")
    if is_single_threaded := is_source and job.get_value("-mthread-model") == "single":
        pipeline += ",function(lower-atomic)"
        options.append("-licm-force-thread-model-single")
    features = [name for name in job.get_values("-target-feature") if name != "+soft-float-abi"]  # unknown to LLVM
    setup = Setup(
        toolchain,
        flags,
        pipeline,
        level,
        triple=job.get_value("-triple"),
        cpu=job.get_value("-target-cpu"),
        features=",".join(features),
        abi=job.get_value("-target-abi"),
        relocation=job.get_value("-mrelocation-model"),
        code_model=next((arg.split("=")[1] for arg in job.args if arg.startswith("-mcmodel=")), ""),
        options=(*options, *_LEVEL_OPTIONS.get(pipeline_level, ())),
        has_fast_fp_contract=is_source and job.has_flag("-ffp-contract=fast"),
        is_single_threaded=is_single_threaded,
        job=job,
        has_finite_math_attribute=is_arm and is_finite_math and toolchain.major_version < _FP_MODULE_FLAG_VERSION,
        profile_path=profile_path,
        remapping_path=get_joined_path(driver_job.args, REMAPPING_PATH_PREFIX),
    )
    return add_profile(setup) if profile_path else setup


def add_profile(setup: Setup) -> Setup:
    """Return `setup` for code with a profile, in which a function that loses `optsize` gets the inliner of -O2."""
    size_options = _LEVEL_OPTIONS[setup.level] if setup.optimises_for_size else ()
    options = tuple(option for option in setup.options if option not in size_options)
    return setup._replace(has_profile=True, options=options)


def _find_unsupported_flag(toolchain: Toolchain, flags: Sequence[str], reason: str) -> str:
    """Return the one of `flags` with which `reason` first applies, by bisection over their prefixes."""
    options = [option for option in split_options(flags) if not re.match("-[DIULlWxi]|--?std", option[0])]
    base_flags = [arg for option in options if re.match("-O|--?target", option[0]) for arg in option]

    def is_unsupported(count: int) -> bool:
        prefix = (*base_flags, *(arg for option in options[:count] for arg in option))
        try:
            _create_setup(toolchain, prefix, read_driver_job(toolchain, prefix))
        except CompileError as error:
            return str(error) == reason
        return False

    count = bisect_left(range(len(options) + 1), True, key=is_unsupported)
    return " ".join(options[count - 1]) if 0 < count <= len(options) else "a flag"


def front_end(toolchain: Toolchain, source: str, flags: Sequence[str], cwd: str | None = None) -> ClangOutput:
    """Compile a file to unoptimised bitcode.

    Parameters
    ----------
    toolchain : Toolchain
        The clang to run.
    source : str
        The path of a C, C++, .ll or .bc file.
    flags : sequence of str
        clang's flags, without `-c` and `-o`.
    cwd : str, optional
        The working directory of clang.

    Returns
    -------
    ClangOutput
        The bitcode as `data`, and clang's standard error as `warnings`.
    """
    try:
        process = toolchain.run([*flags, source, *UNOPTIMISED_BITCODE_FLAGS], cwd=cwd)
        if not may_include_files(process.stdout):
            return ClangOutput(process.stdout, process.stderr)
    except CompileError as error:
        if not is_missing_include_error(error):
            raise
    job = read_compilation(toolchain.clang, [*flags, "-c", source], cwd=cwd).jobs[0]
    bitcode = resolve_included_files(job, lambda *action: run_tool(job.with_action("-", *action), cwd=cwd).stdout, cwd)
    return ClangOutput(bitcode, b"")


def plain_object(toolchain: Toolchain, source: str, flags: Sequence[str], cwd: str | None = None) -> bytes:
    """Compile a file with unmodified clang.

    Parameters
    ----------
    toolchain : Toolchain
        The clang to run.
    source : str
        The path of a C, C++, .ll or .bc file.
    flags : sequence of str
        clang's flags, without `-c` and `-o`.
    cwd : str, optional
        The working directory of clang.

    Returns
    -------
    bytes
        The object file.
    """
    return toolchain.run([*flags, "-c", source, "-o", "-"], cwd=cwd).stdout


def compile_bitcode(setup: Setup, bitcode: bytes) -> bytes:
    """Return unmodified clang's object for the unoptimised `bitcode`, without parsing the source again."""
    return _run_back_end(setup._replace(job=setup.job.without_side_outputs), bitcode, ()).data


def emit_object(setup: Setup, bitcode: bytes, options: Sequence[str] = ()) -> ClangOutput:
    """Generate the object for the optimised `bitcode`, under the `-mllvm` options `options`.

    An object that will be linked must come from clang, not from libLLVM.
    """
    return _run_back_end(setup, bitcode, options, _NO_PASSES)


def emit_assembly(setup: Setup, bitcode: bytes, options: Sequence[str] = ()) -> ClangOutput:
    return _run_back_end(setup, bitcode, options, _NO_PASSES, action=EMIT_ASSEMBLY)


def optimise_bitcode(setup: Setup, bitcode: bytes, options: Sequence[str]) -> ClangOutput:
    """Run clang's optimiser on `bitcode` under the `-mllvm` options `options`, and return bitcode."""
    return _run_back_end(setup, bitcode, options, action=EMIT_BITCODE)


def has_back_end_warnings(warnings: bytes) -> bool:
    """Return whether `warnings` contains more than warnings about flags."""
    return not all(map(_FLAG_WARNING.fullmatch, warnings.splitlines()))


def _run_back_end(
    setup: Setup, bitcode: bytes, options: Sequence[str], *flags: str, action: str = EMIT_OBJECT
) -> ClangOutput:
    job = setup.job
    if not job.options:
        driver_job = read_driver_job(setup.toolchain, setup.flags)
        job, action = create_back_end_job(driver_job), driver_job.action or action
    args = [*job.args, "-Wno-unknown-warning-option", *(arg for option in options for arg in ("-mllvm", option))]
    process = setup.toolchain.run(["-cc1", *args, *flags, action, "-o", "-", "-x", "ir", "-"], stdin=bitcode)
    return ClangOutput(process.stdout, process.stderr)
