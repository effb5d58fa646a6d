"""The pass pipeline of a `-cc1` job, and the check that the printed pipeline is all that the optimiser depends on.

The optimiser runs in libLLVM. It gets the bitcode, the printed pipeline, the target machine and the `-mllvm` options.
A flag can bypass those by adding a pass, which is detected here by comparison, or through one of the few settings that
clang gives its pass builder directly.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from heuristics.errors import CompileError
from heuristics.llvm.driver.back_end_job import BackEndJob
from heuristics.llvm.driver.mllvm_options import describe_unsupported_option
from heuristics.llvm.driver.profile_flags import get_joined_path
from heuristics.llvm.toolchain import Toolchain, get_clang_cache_key
from heuristics.support.cache import get_file_signature, load_or_compute

_UNSUPPORTED_OPTIONS = {
    r"-load .*|-fpass-plugin=.*": "loads code that can change the optimiser",
    r"-fveclib=(?!none$).*": "gives the optimiser a vector library, which libLLVM's C API cannot",
    r"-opt-record-file .*|-R(?:pass|everything).*|-fdebug-pass-manager|-mdebug-pass .*|-fverify-debuginfo.*": (
        "asks for a report of clang's own optimiser"
    ),
    r"-fembed-bitcode=(?!off$).*|-disable-llvm-(?:passes|optzns)|-fthinlto-index=.*": "replaces the pass pipeline",
    r"-working-directory.*": "changes the meaning of relative paths",
}
# Flags add these passes, which have no parameters beyond those that are printed.
_SELF_CONTAINED_PASSES = frozenset(
    ("loop-interchange", "loop-fusion", "add-discriminators", "mergefunc", "lower-matrix-intrinsics")
)
PROFILE_USE_PASS = "pgo-instr-use"
# An IR-level profile adds these. `compiling/profile_annotation.py` supplies the parameters that are not printed.
_PROFILE_PASSES = frozenset((PROFILE_USE_PASS, "pgo-icall-prom", "pgo-force-function-attrs", "pgo-memop-opt", "chr"))
_PASS_PARAMETERS = re.compile(r"<[^()]*?>(?=[(),]|$)")


class UnsupportedJobError(CompileError):
    """A flag prevents the package's pipeline from reproducing clang's. The message is a predicate of that flag."""


def load_cached(toolchain: Toolchain, key: object, compute: Callable[[], Any]) -> Any:
    """Return the JSON value of `compute`, which is cached until `key` or `toolchain` changes."""
    toolchain_key = get_clang_cache_key(toolchain.clang), get_file_signature(toolchain.libllvm_path)
    return load_or_compute("setups", (toolchain_key, key), compute)


def read_pipeline(toolchain: Toolchain, job: BackEndJob, profile_args: Sequence[str] = ()) -> str:
    """Return the pipeline of `job`. Raise `UnsupportedJobError` if libLLVM would optimise differently with it.

    `profile_args` are the `-cc1` arguments that select a profile, whose format affects the pipeline.
    """
    for option in job.options:
        if option[0] == "-mllvm" and (reason := describe_unsupported_option(option[1])):
            raise UnsupportedJobError(reason)
    text = "\n".join(" ".join(option).replace("\n", " ") for option in job.options)
    for pattern, reason in _UNSUPPORTED_OPTIONS.items():
        if re.search(f"^(?:{pattern})$", text, re.MULTILINE):
            raise UnsupportedJobError(reason)
    args = [*job.without_per_file_options.args, *profile_args]
    key = (args, get_file_signature(get_joined_path(profile_args))) if profile_args else args
    pipeline, added_passes = load_cached(toolchain, key, lambda: _query_pipeline(toolchain, job, args))
    if pipeline.count(PROFILE_USE_PASS) > 1:
        raise UnsupportedJobError("names a context-sensitive profile, which fits only clang's own inlining")
    if added_passes:
        raise UnsupportedJobError(f"adds the pass {added_passes[-1]}, which only clang can configure")
    return str(pipeline)


def _query_pipeline(toolchain: Toolchain, job: BackEndJob, args: Sequence[str]) -> tuple[str, list[str]]:
    """Return the pipeline for `args`, and its passes that the target and level of `job` alone do not run."""
    default_args = ["-triple", job.get_value("-triple"), job.level, "-vectorize-loops", "-vectorize-slp"]
    default_pipeline = load_cached(
        toolchain, ("default", default_args), lambda: _print_pipeline(toolchain, default_args)
    )
    known_passes = _SELF_CONTAINED_PASSES.union(_PROFILE_PASSES, _list_pass_names(default_pipeline))
    pipeline = _print_pipeline(toolchain, args)
    return pipeline, [name for name in _list_pass_names(pipeline) if name not in known_passes]


def _print_pipeline(toolchain: Toolchain, args: Sequence[str]) -> str:
    probe_args = ["-w", "-emit-obj", "-mllvm", "-print-pipeline-passes", "-o", "/dev/null", "-x", "ir", "/dev/null"]
    return toolchain.run(["-cc1", *args, *probe_args]).stdout.decode().strip()


def _list_pass_names(pipeline: str) -> list[str]:
    return [name for name in re.findall(r"[^(),]+", _PASS_PARAMETERS.sub("", pipeline)) if name != "verify"]
