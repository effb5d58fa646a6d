"""Keeping calls to weak declarations direct: for an absent symbol, Arm's linkers turn only those into no-ops."""

from collections import Counter

from heuristics.llvm.binding.module import Module

_MAX_DIRECT_CALL_COUNT = 2


def preserve_weak_calls(module: Module) -> None:
    """Keep the back end from two size optimisations in `module` that a yes may have enabled.

    The machine outliner ends a function with a jump to a repeated callee, and then falls through if that is absent.
    Under `minsize`, Thumb calls a function through a register if one block calls it three times.
    """
    target = module.setup.target
    for declaration in module.get_used_declarations() if target in ("aarch64", "arm", "thumb") else ():
        if declaration.linkage == "extern_weak":
            call_counts = Counter(user.function for user in declaration.users if user.callee == declaration)
            for caller, call_count in call_counts.items():
                # Without `minsize`, the back end may duplicate a single call.
                if call_counts.total() > 1 or not caller.has_attribute("minsize"):
                    caller.set_attribute("nooutline")
                if call_count > _MAX_DIRECT_CALL_COUNT and target != "aarch64":
                    caller.remove_attribute("minsize")
