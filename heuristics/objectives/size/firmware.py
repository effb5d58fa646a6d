"""Additional results for firmware: flash usage, the size under GCC, and stack frame sizes."""

import tempfile
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from heuristics.compiling.build import prepare_bitcode, run_pipeline
from heuristics.compiling.policy import Replay
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.validation import StockCompile
from heuristics.decisions.decision import Site
from heuristics.errors import HeuristicsError
from heuristics.inputs.project import Source
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.driver.stack_usage import measure_stack_frames
from heuristics.llvm.linking.linker import LinkResult, link_objects
from heuristics.llvm.toolchain import run_tool
from heuristics.support.log import warn


class FrameChange(NamedTuple):
    function: str
    before: int | None
    after: int | None
    """The frame size in bytes, or None if the function does not exist, as when it was inlined everywhere."""
    change: int
    dynamic: bool


def get_flash_columns(before: LinkResult, after: LinkResult) -> dict[str, object]:
    """Return the flash and overflow columns of a result. There are none unless a linker script was used."""
    flash = {"flash_before": before.flash_bytes, "flash_after": after.flash_bytes}
    overflow = {"overflow_before": before.overflow_bytes, "overflow_after": after.overflow_bytes}
    return {} if before.flash_bytes is None else {**flash, **overflow}


def measure_gcc_columns(sources: Sequence[Source], setup: Setup, command: str | None, how: str) -> dict[str, object]:
    """Compile `sources` with the GCC that their compilation database names, and return the linked size as columns.

    This reads the source files. The objects are linked with `command`, and the kind of link must equal `how`.
    """
    if not all(source.gcc_command for source in sources):
        return {}
    try:
        with ThreadPoolExecutor(2) as pool:
            objects = list(pool.map(_compile_with_gcc, sources))
        linked = link_objects(setup, objects, "objects" if how == "objects" else command)
        if linked.method != how:
            raise HeuristicsError(f"its objects do not link as a {how}")
    except HeuristicsError as error:
        warn(f"GCC's size is omitted: {error}")
        return {}
    flash = {} if linked.flash_bytes is None else {"gcc_flash": linked.flash_bytes}
    return {"gcc_code": linked.size.code, "gcc_total": linked.size.total, **flash}


def _compile_with_gcc(source: Source) -> bytes:
    with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
        run_tool([*source.gcc_command, "-w", "-c", source.argument, "-o", f"{directory}/gcc.o"], cwd=source.directory)
        return Path(directory, "gcc.o").read_bytes()


def compare_frames(recipe: Recipe, bitcode: bytes, sites: Collection[Site]) -> list[FrameChange]:
    """Compile `bitcode` with stock LLVM and with `sites` accepted, and return each function's two frame sizes."""
    prepared = prepare_bitcode(recipe.setup, bitcode)
    stock = StockCompile(recipe, partial(Module, recipe.setup, prepared), keeps_bitcode=True).run()
    before = after = measure_stack_frames(recipe.setup, stock.bitcode, ())
    if sites:
        result = run_pipeline(recipe._replace(stock_graph=stock.graph), prepared, Replay(sites), is_prepared=True)
        after = measure_stack_frames(recipe.setup, result.bitcode, recipe.get_back_end_options(result.yeses))
    changes = []
    for name in before | after:
        old, new = (frames[name].size if name in frames else None for frames in (before, after))
        is_dynamic = any(frames[name].is_dynamic for frames in (before, after) if name in frames)
        changes.append(FrameChange(name, old, new, (new or 0) - (old or 0), is_dynamic))
    return changes
