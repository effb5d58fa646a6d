"""Recognising -flto. The launcher imports this for every compile, so it must import nothing that is slow."""

from collections.abc import Sequence


def enables_lto(flags: Sequence[str]) -> bool:
    switches = [flag for flag in flags if flag in ("-flto", "-fno-lto") or flag.startswith("-flto=")]
    return switches[-1:] not in ([], ["-fno-lto"])
