"""Optimising an llvmlite module under a model, for use in a JIT."""

import os
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from llvmlite import binding

from heuristics.compiling.build import compute_compile_timeout, optimise_ir_text
from heuristics.compiling.policy import Always
from heuristics.decisions.decision import FileDecision
from heuristics.errors import HeuristicsError
from heuristics.execution.pool import WorkerPool
from heuristics.inputs.llvmlite_module import is_llvmlite_module
from heuristics.inputs.project import SPEED_LEVEL
from heuristics.inputs.validation import has_different_abi
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.toolchain import Toolchain, find_toolchain
from heuristics.model.model import Model
from heuristics.policies import PolicySpec, resolve_policy
from heuristics.support.interrupts import hide_interrupt_traceback
from heuristics.support.log import warn


@hide_interrupt_traceback()
def optimise(module: Any, model: Model | Always | str | os.PathLike[str], flags: Sequence[str] = ()) -> Any:
    """Run clang's pass pipeline on an llvmlite module, with a model making the decisions.

    Back-end options are not applied, since the JIT generates the code.

    Parameters
    ----------
    module : llvmlite.ir.Module or llvmlite.binding.ModuleRef
        The module to optimise. It is not modified.
    model : Model, Always or path
        The policy. The pipeline runs at the model's optimisation level, or at `-O3` for `Always`.
    flags : sequence of str
        Additional flags for clang, such as `-march=native`.

    Returns
    -------
    llvmlite.binding.ModuleRef
        The optimised module.
    """
    if not is_llvmlite_module(module):
        raise HeuristicsError(f"module must be an llvmlite module, not a {type(module).__name__}")
    if isinstance(model, str | os.PathLike):
        model = Model.load(model)
    if not isinstance(model, Model | Always):
        raise HeuristicsError(f"model must be a model, its file, or a decision as hx.Always(decision), not {model!r}")
    if isinstance(flags, str):
        raise HeuristicsError(f"flags is the string {flags!r}; give a list, such as {flags.split()}")
    setup = read_setup(find_toolchain(), [model.level if isinstance(model, Model) else SPEED_LEVEL, *flags])
    if has_different_abi(triple := module.triple, setup):
        raise HeuristicsError(f"the module is for {triple}, not {setup.triple}: pass flags=['--target={triple}']")
    recipe, policy, warning, _ = resolve_policy(PolicySpec(model), setup)
    if warning:
        warn(warning)
    recipe = recipe._replace(kinds=[kind for kind in recipe.kinds if not isinstance(kind.decision, FileDecision)])
    ir, pool = str(module).encode(), _get_pool(setup.toolchain, os.getpid())
    try:
        ((_, outcome),) = pool.run([(None, partial(optimise_ir_text, recipe, ir, policy), compute_compile_timeout(ir))])
    except BaseException:
        _get_pool.cache_clear()
        pool.close()
        raise
    return binding.parse_bitcode(outcome.unwrap())


@cache
def _get_pool(toolchain: Toolchain, process_id: int) -> WorkerPool:
    """Return a pool that is reused, since starting a worker takes far longer than optimising a small module.

    `process_id` is only a cache key: a forked process cannot share its parent's pool.
    """
    return WorkerPool(toolchain, 1)
