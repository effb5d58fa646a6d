"""The launcher's options, which precede the compiler's name."""

import argparse
import os
from collections.abc import Sequence
from typing import Any, NoReturn

from heuristics.errors import HeuristicsError
from heuristics.llvm.toolchain import find_ccache

_POLICY_OPTIONS = ("--model", "--replay", "--stock")
_SETTINGS_BY_OPTION: dict[str, dict[str, Any]] = {
    "--model": {"metavar": "MODEL.json", "help": "the model to use (default: the shipped model)"},
    "--replay": {"metavar": "RUN", "help": "repeat the decisions in a run or a decisions file"},
    "--stock": {"action": "store_true", "help": "change no decision, which gives clang's object"},
    "--budget": {"metavar": "SECONDS", "type": float, "help": "at an LTO link, search for this CPU time"},
    "--out": {"metavar": "RUN", "help": "the run directory of that search"},
    "--scheduler": {"metavar": "ADDRESS", "help": "a Dask scheduler whose workers compile for that search"},
    "--tries": {
        "metavar": "N",
        "type": int,
        "help": "keep the smallest of N variants; under a model for size, also of clang's object",
    },
    "--exclude": {"metavar": "PATTERN", "action": "append", "default": [], "help": "functions to skip"},
    "--plugin": {"metavar": "FILE.py", "action": "append", "default": [], "help": "your decisions and features"},
    "--strict": {"action": "store_true", "help": "fail instead of falling back to clang"},
}


def skip_options(arguments: Sequence[str]) -> Sequence[str]:
    """Return `arguments` without the launcher's options, whose values are not checked. This avoids `argparse`."""
    while arguments and (settings := _SETTINGS_BY_OPTION.get(arguments[0].partition("=")[0])):
        has_separate_value = "metavar" in settings and "=" not in arguments[0]
        arguments = arguments[1 + has_separate_value :]
    return arguments


def parse_options(arguments: Sequence[str]) -> argparse.Namespace:
    class RaisingParser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise HeuristicsError(f"cc: {message}")

    parser = RaisingParser("heuristics cc", description="Run clang with a model's decisions.", allow_abbrev=False)
    policy = parser.add_mutually_exclusive_group()
    for name, settings in _SETTINGS_BY_OPTION.items():
        (policy if name in _POLICY_OPTIONS else parser).add_argument(name, **settings)
    parser.add_argument("--compiler-path", help=argparse.SUPPRESS)  # Overrides `compiler` in commands for ccache.
    parser.add_argument("compiler", help="clang or clang++, optionally after ccache")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the arguments for clang")
    options = parser.parse_args(arguments)
    if options.tries is not None and options.tries < 1:
        parser.error(f"--tries must be at least 1, not {options.tries}")
    if (options.budget is None) != (options.out is None) or (options.scheduler and not options.out):
        parser.error("a search at the link needs both --budget and --out")
    if options.out and not options.budget > 0:
        parser.error(f"--budget must be above 0, not {options.budget}")
    if options.out and (options.stock or options.replay or options.tries):
        parser.error("--budget searches, so it cannot be combined with --stock, --replay or --tries")
    options.ccache = None if options.compiler_path else find_ccache(options.compiler)
    if os.path.basename(options.compiler) == "ccache":
        if not options.arguments or options.arguments[0].startswith("-"):
            parser.error(f"{options.compiler} must be followed by the compiler, as in `ccache clang`")
        if not options.ccache:
            parser.error(f"{options.compiler} was not found")
        options.compiler, *options.arguments = options.arguments
    return options


def format_options(options: argparse.Namespace) -> list[str]:
    """Return the launcher's options, each as a single argument."""
    values = [(name, getattr(options, name)) for name in ("model", "replay", "tries")]
    values += [(name, value) for name in ("exclude", "plugin") for value in getattr(options, name)]
    switches = [f"--{name}" for name in ("stock", "strict") if getattr(options, name)]
    return [*switches, *(f"--{name}={value}" for name, value in values if value is not None)]
