"""Comparing a generated program's behaviour under a policy with its behaviour under plain clang."""

import signal
import tempfile
from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from heuristics.compiling.build import build, compute_compile_timeout
from heuristics.compiling.deferred_inlining import attach_uninlined_program, undo_pre_inlining
from heuristics.compiling.policy import SECOND_PIPELINE, UNINLINED_START
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.whole_program import load_whole_program
from heuristics.errors import CompileError, HeuristicsError
from heuristics.llvm.driver.clang import front_end, has_back_end_warnings, plain_object, read_setup
from heuristics.llvm.linking.alternate_modules import attach_alternate_module
from heuristics.llvm.linking.lld_command import query_lld_command
from heuristics.llvm.toolchain import find_toolchain
from heuristics.model.model import Model
from heuristics.model.shipped import shipped_model
from heuristics.support.isolation import run_isolated
from program_generator.execution import Execution, Runner
from program_generator.policies import POLICY_NAMES, create_policy
from program_generator.program import Program, generate_program

_END_OF_FAMILIES = "end_of_families"


class Result(NamedTuple):
    seed: int
    target: str
    policy: str
    flags: tuple[str, ...]
    has_tail_loop: bool
    """Whether the program has a loop of tail calls that plain clang's build survives."""
    yes_counts: dict[str, int]
    """By kind, summed over the builds with and without `-g`."""
    failures: list[str]
    is_skipped: bool = False
    """Whether plain clang miscompiles the program, so that there is no reference."""


class Comparer:
    """Builds programs in `directory`, where the files of the latest one remain. The process must have one thread."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.toolchain = directory, find_toolchain()
        self.get_runner = cache(partial(Runner, self.toolchain, directory=directory))
        self.get_model = cache(shipped_model)

    def compare_seed(self, seed: int) -> Result:
        return self.compare_program(generate_program(seed), POLICY_NAMES[seed % len(POLICY_NAMES)], seed)

    def compare_program(self, program: Program, policy_name: str, seed: int) -> Result:
        source = self.directory / program.file_name
        source.write_text(program.source)
        result = Result(seed, program.target.name, policy_name, program.flags, False, Counter(), [])
        try:
            expected = self._run_plain(program, source)
        except CompileError as error:
            return result._replace(failures=[f"plain clang: {error}"])
        # Plain clang need not make every tail call. The output is then compared up to the loop.
        overflows = expected.status == -signal.SIGSEGV and _END_OF_FAMILIES in expected.output
        if expected.status and not overflows:
            if self._is_miscompiled(program, expected):
                return result._replace(is_skipped=True)
            return result._replace(failures=[f"plain clang: {expected}"])
        for name, flags in (("default", program.flags), ("debug", (*program.flags, "-g"))):
            try:
                actual, yes_counts = self._run_optimised(program._replace(flags=flags), name, policy_name, seed)
                result.yes_counts.update(yes_counts)
            except HeuristicsError as error:
                result.failures.append(f"{name} build: {error}")
                continue
            if not (actual.output.startswith(expected.output) if overflows else actual == expected):
                result.failures.append(f"{name} build: expected {expected}, got {actual}")
        if result.failures and self._is_miscompiled(program, expected):
            return result._replace(yes_counts={}, failures=[], is_skipped=True)
        return result._replace(has_tail_loop="tail_loop" in expected.output)

    def _is_miscompiled(self, program: Program, optimised_execution: Execution) -> bool:
        """Return whether the families' output in `optimised_execution` differs from plain clang's at -O0."""
        data = plain_object(self.toolchain, str(self.directory / program.file_name), (*program.flags, "-O0"))
        families, end, _ = self._run_object(program, "unoptimised", data).output.partition(_END_OF_FAMILIES)
        return bool(end) and not optimised_execution.output.startswith(families + end)

    def _run_object(self, program: Program, name: str, data: bytes) -> Execution:
        path = self.directory / f"{name}.o"
        path.write_bytes(data)
        return self.get_runner(program.target).run_object(path)

    def _run_plain(self, program: Program, source: Path) -> Execution:
        return self._run_object(program, "clang", plain_object(self.toolchain, str(source), program.flags))

    def _run_optimised(self, program: Program, name: str, policy_name: str, seed: int) -> tuple[Execution, Counter]:
        bitcode = front_end(self.toolchain, str(self.directory / program.file_name), program.flags).data
        recipe = Recipe(read_setup(self.toolchain, program.flags), ())
        uninlined_bitcode = undo_pre_inlining(recipe, bitcode) if recipe.setup.has_ir_profile else b""
        data, yes_counts = self._build_object(
            recipe, attach_alternate_module(bitcode, uninlined_bitcode), policy_name, seed
        )
        return self._run_object(program, name, data), yes_counts

    def _build_object(self, recipe: Recipe, bitcode: bytes, policy_name: str, seed: int) -> tuple[bytes, Counter]:
        model = self.get_model(recipe.setup.target)
        work = partial(_build_in_child, recipe, bitcode, policy_name, seed, model)
        return run_isolated(work, compute_compile_timeout(bitcode)).unwrap()


class LinkComparer(Comparer):
    """Compiles programs with -flto, makes the decisions at the link, and compares with the plain LTO link."""

    def _run_plain(self, program: Program, source: Path) -> Execution:
        return super()._run_plain(program._replace(flags=(*program.flags, "-flto")), source)

    def _run_optimised(self, program: Program, name: str, policy_name: str, seed: int) -> tuple[Execution, Counter]:
        runner, path = self.get_runner(program.target), self.directory / f"{name}.o"
        path.write_bytes(
            plain_object(self.toolchain, str(self.directory / program.file_name), (*program.flags, "-flto"))
        )
        command = query_lld_command([*runner.link_command, str(path), "-o", str(path.with_suffix(".exe"))])
        with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
            whole = load_whole_program(self.toolchain, command, program.flags, Path(directory))
            whole = attach_uninlined_program(whole, command, program.flags, Path(directory))
            recipe = Recipe(whole.setup, (), colocated=whole.colocated)
            data, yes_counts = self._build_object(recipe, whole.bitcode, policy_name, seed)
            whole.substitution.write_output(data)
        return runner.run_executable(path.with_suffix(".exe")), yes_counts


def _build_in_child(recipe: Recipe, bitcode: bytes, policy_name: str, seed: int, model: Model) -> tuple[bytes, Counter]:
    kinds, policy = create_policy(policy_name, seed, model)
    result = build(recipe._replace(kinds=kinds), bitcode, policy)
    if has_back_end_warnings(result.warnings):  # `heuristics cc` would fall back to clang.
        raise CompileError(f"the back end has warnings: {result.warnings.decode()}")
    return result.data, Counter(site.kind for site in result.yeses - {SECOND_PIPELINE, UNINLINED_START})
