"""The `-mllvm` options in a user's flags.

Each is passed to libLLVM as well as to clang, so it has the same effect on the optimiser. The few that are declined
would make a yes unsafe, or do not reach a pipeline that is parsed from text.
"""

import re

_UNSUPPORTED_OPTIONS = {
    r"load.*": "loads code that can change the optimiser",
    r"(?:.*-)?(?:print|dump|view|dot|stats|remarks|bisect)(?:[-=].*)?|debug(?:-(?:pass|only|counter).*)?|time-.*": (
        "asks for a report of clang's own optimiser"
    ),
    r"help.*|version|.*(?:st(?:art|op)-(?:before|after)|opt-disable).*": "replaces the pass pipeline",
    r".*(?:ml-inliner|module-inliner|inline-replay|inline-cost-full|forget-scev|pgo-cold-func-opt|vector-library).*": (
        "configures the optimiser in a way that the printed pipeline does not show"
    ),
    r"enable-ipra(?!=(?:0|false)$).*": "has known miscompilations",
    # The safety checks know the two forms that -moutline and -mno-outline give.
    r"(?!enable-machine-outliner(?:=never)?$).*(?:outliner|outlining).*": (
        "can weaken hardening and move code between memories"
    ),
    r"(?:disable-cgp|fast-isel|global-isel)(?:=(?:1|true))?": "changes which calls become tail calls",
}


def get_option_name(option: str) -> str:
    """Return the name in `option`, such as `regalloc` for `-regalloc=basic`."""
    return option.lstrip("-").partition("=")[0]


def describe_unsupported_option(option: str) -> str | None:
    """Return why the package cannot optimise under the `-mllvm` option `option`, or None if it can."""
    if not option.startswith("-"):
        return "is not an option with its value joined by ="
    reasons = (reason for pattern, reason in _UNSUPPORTED_OPTIONS.items() if re.fullmatch(pattern, option.lstrip("-")))
    return next(reasons, None)
