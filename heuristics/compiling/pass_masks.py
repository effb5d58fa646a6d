"""Varies a pass per function: each variant runs in turn, and `optnone` masks a function from all other variants."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from heuristics.llvm.binding.hooks import PipelineStep
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Function

_FREEZING = ("optnone", "noinline")


@contextmanager
def freeze_functions(module: Module, names: Collection[str]) -> Iterator[None]:
    """Hide the functions `names` from all passes, the inliner included, until the context exits."""
    functions = [function for function in map(module.get_function, names) if function and function.is_defined]
    added = [(function, name) for function in functions for name in _FREEZING if not function.has_attribute(name)]
    for function, attribute in added:
        function.set_attribute(attribute)
    added_by_name = [(function.name, attribute) for function, attribute in added]  # A pass can replace a function.
    yield
    for name, attribute in added_by_name:
        if survivor := module.get_function(name):
            survivor.remove_attribute(attribute)


class PassMasks:
    def __init__(self) -> None:
        self.masked_functions: set[str] = set()
        self.varied_functions: set[str] = set()
        self.needs_hook_in_every_function = False

    def build_steps(self, stock_pass: str, pass_by_function: Mapping[str, str]) -> list[PipelineStep]:
        """Return the steps that replace `stock_pass` by `pass_by_function`, in which an empty string skips it."""
        pass_by_function = {name: variant for name, variant in pass_by_function.items() if variant != stock_pass}
        if not pass_by_function:
            return [stock_pass]
        self.varied_functions.update(pass_by_function)
        steps: list[PipelineStep] = [partial(self._update_mask, pass_by_function, None), stock_pass]
        for variant in sorted(set(pass_by_function.values()) - {""}):
            self.needs_hook_in_every_function = True
            steps += [partial(self._update_mask, pass_by_function, variant), variant]
        return [*steps, partial(self._update_mask, {}, None)]

    def needs_hook(self, function_name: str) -> bool:
        return self.needs_hook_in_every_function or function_name in self.varied_functions

    def unmask_all(self, module: Module) -> None:
        """Remove the masks that remain because a pass deleted the tags that fire a function's hooks."""
        for function in filter(None, map(module.get_function, list(self.masked_functions))):
            self._update_mask({}, None, function)

    def _update_mask(self, pass_by_function: Mapping[str, str], next_variant: str | None, function: Function) -> None:
        if pass_by_function.get(function.name) == next_variant:
            if function.name in self.masked_functions:
                self.masked_functions.remove(function.name)
                function.remove_attribute("optnone")
        elif not function.has_attribute("optnone"):
            self.masked_functions.add(function.name)
            function.set_attribute("optnone")
