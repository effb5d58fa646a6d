"""The `heuristics` command. `cc` runs for every file of a build, so it bypasses the slower command-line library."""

import gc
import os
import sys

from heuristics.errors import HeuristicsError
from heuristics.support.cpu_time import count_start_up
lazy from heuristics.cli import run_cli
lazy from heuristics.launcher.main import run_launcher

# The filter also applies to the standard library's own `lazy import`, which would otherwise become eager.
_LAZY_IMPORTERS = sys.stdlib_module_names | {"heuristics", "platformdirs"}


def main() -> None:
    count_start_up()
    try:
        if sys.argv[1:2] == ["cc"]:
            _run_cc(sys.argv[2:])
        else:
            run_cli(sys.argv[1:])
    except (HeuristicsError, OSError) as error:
        sys.exit(f"heuristics: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run_cc(arguments: list[str]) -> None:
    """Run the launcher with as little start-up and shutdown as possible, since a small file compiles in less time."""
    gc.set_threshold(200_000)  # Imports allocate many objects, none of which is garbage.
    # A plugin, and the libraries of a search, may rely on the side effects of imports or on exit handlers.
    is_plain_compile = not any(argument.startswith(("--plugin", "--budget")) for argument in arguments)
    if is_plain_compile:
        sys.set_lazy_imports_filter(lambda importer, *_: (importer or "").partition(".")[0] in _LAZY_IMPORTERS)
        sys.set_lazy_imports("all")
    run_launcher(arguments)
    if is_plain_compile:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


if __name__ == "__main__":
    main()
