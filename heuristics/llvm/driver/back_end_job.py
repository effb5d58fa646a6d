"""The arguments of a `-cc1` job, reduced to those with which clang generates code from bitcode.

An argument stays unless it is known to concern only the front end. So a flag that this package has never seen still
reaches the back end.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from heuristics.llvm.driver.commands import DriverJob

type Option = tuple[str, ...]

# The value of any other option is recognised by its lack of a leading dash.
_ARBITRARY_VALUE_OPTION = re.compile(
    r"-(?:mllvm|target-feature|[DUI]|M[TQ]|plugin-arg-.*|main-file-name|(?!f)[\w-]*-(?:file|output)|include|imacros|dumpdir)"
)
_FRONT_END_OPTION = re.compile(
    r"""-(?:[DUIF].*|[Hv]|i(?!nline|mport).*|(?:c|cxx|objc|objcxx)-isystem|resource-dir|-embed-dir=.*|vfsoverlay|std=.*
    |main-file-name|dumpdir|source-date-epoch|f(?:debug|coverage)-compilation-dir.*|record-command-line|dwarf-debug-flags
    |M[A-Z]|dependency-.*|fdepfile-entry=.*|sys-header-deps|header-include-.*|-show-includes|module-.*
    |f(?:no-)?(?:prebuilt-|implicit-)?modules?\b.*|pch-.*|add-plugin|plugin-arg-.*
    |(?:serialize-diagnostic|diagnostic-log)-file|stats-file=.*|print-stats|ftime-.*|save-temps=.*|verify(?:=.*)?
    |f(?:color-diagnostics|diagnostics-.*|ansi-escape-codes|message-length=.*|random-seed=.*)
    |fprofile-(?:instrument-use|remapping-file).*
    |-warning-suppression-mappings=.*|mlink-(?:bitcode-file|builtin-bitcode)|fembed-offload-object=.*|fsanitize[\w-]*list=.*)""",
    re.VERBOSE | re.DOTALL,
)
_SIDE_OUTPUT_OPTIONS = ("-stack-usage-file", "-split-dwarf-output")
# These often differ between the files of a build, and cannot change the pass pipeline.
_PER_FILE_OPTION = re.compile(r"-(?:W.*|split-dwarf-file|object-file-name=.*|f\w+-prefix-map=.*)", re.DOTALL)


class BackEndJob(NamedTuple):
    """The options of a `-cc1` job, each with its values, without an action, an input or an output."""

    options: tuple[Option, ...] = ()

    @property
    def args(self) -> list[str]:
        return [arg for option in self.options for arg in option]

    def has_flag(self, flag: str) -> bool:
        return (flag,) in self.options

    def get_values(self, name: str) -> list[str]:
        """Return the value of each option `name`, in command-line order."""
        return [option[1] for option in self.options if option[0] == name and option[1:]]

    def get_value(self, name: str) -> str:
        """Return the value of the last option `name`, or the empty string."""
        return (self.get_values(name) or [""])[-1]

    def add_flags(self, *flags: str) -> BackEndJob:
        return BackEndJob((*self.options, *_split_options(flags)))

    @property
    def level(self) -> str:
        return next((name for name, *_ in reversed(self.options) if name.startswith("-O")), "-O0").replace("fast", "3")

    @property
    def without_side_outputs(self) -> BackEndJob:
        """A copy that writes no file beside the object, such as a `.su` or `.dwo` file."""
        return BackEndJob(tuple(option for option in self.options if option[0] not in _SIDE_OUTPUT_OPTIONS))

    @property
    def without_per_file_options(self) -> BackEndJob:
        """A copy with the same pass pipeline that is equal for most files of a build."""
        options = self.without_side_outputs.options
        return BackEndJob(tuple(option for option in options if not _PER_FILE_OPTION.fullmatch(option[0])))


def create_back_end_job(job: DriverJob) -> BackEndJob:
    """Return the part of `job`, which generates code, that applies to its bitcode."""
    options = _split_options([arg for arg in job.args[2:-5] if arg != job.action])
    return BackEndJob(tuple(option for option in options if not _FRONT_END_OPTION.fullmatch(option[0])))


def _split_options(args: Sequence[str]) -> list[Option]:
    options: list[Option] = []
    for arg in args:
        needs_value = options and len(options[-1]) == 1 and _ARBITRARY_VALUE_OPTION.fullmatch(options[-1][0])
        if options and (needs_value or not arg.startswith("-")):
            options[-1] += (arg,)
        else:
            options.append((arg,))
    return options
