"""The targets of generated programs, and the compiler flags that a seed selects."""

from random import Random
from typing import NamedTuple

_ARM_FLAGS = ("-mno-outline", "-mno-unaligned-access")


class Target(NamedTuple):
    name: str
    architecture: str
    flags: tuple[str, ...]
    weight: int
    """The relative frequency among seeds."""
    optional_flags: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    """Function attributes that leave the function's type unchanged."""
    conventions: tuple[str, ...] = ()
    is_cxx: bool = False
    """Whether programs are C++. They link the host's C and C++ libraries; all others link no library but libgcc."""
    has_tail_calls: bool = True


def _define_x86(name: str, weight: int, *, is_cxx: bool = False) -> Target:
    optional_flags = ("-fcf-protection=full", "-mavx2", "-fno-plt", "-mno-red-zone", "-fstack-clash-protection")
    attributes = ('target("avx2")', 'target("sse4.2")', "force_align_arg_pointer")
    conventions = ("preserve_most", "preserve_all", "preserve_none", "ms_abi")
    return Target(name, "x86_64", (), weight, optional_flags, attributes, conventions, is_cxx)


def _define_aarch64(name: str, weight: int, triple: str, *flags: str) -> Target:
    flags = ("--no-default-config", f"--target={triple}", *flags)
    conventions = ("preserve_most", "preserve_none", "aarch64_vector_pcs")
    return Target(name, "aarch64", flags, weight, _ARM_FLAGS, ('target("crc")',), conventions)


def _define_thumb(name: str, weight: int, triple: str, *flags: str) -> Target:
    flags = ("--no-default-config", f"--target={triple}", "-mthumb", *flags)
    return Target(name, "thumb", flags, weight, _ARM_FLAGS, conventions=('pcs("aapcs")',))


TARGETS = (
    _define_x86("x86_64", 5),
    _define_x86("x86_64-c++", 3, is_cxx=True),
    _define_aarch64("aarch64-linux", 3, "aarch64-linux-gnu"),
    _define_aarch64("aarch64-bare", 2, "aarch64-none-elf"),
    _define_aarch64("aarch64-bti", 1, "aarch64-none-elf", "-mbranch-protection=standard"),
    _define_thumb("thumb-linux", 2, "armv7a-linux-gnueabihf"),
    _define_thumb("cortex-m0", 1, "thumbv6m-none-eabi", "-mcpu=cortex-m0")._replace(has_tail_calls=False),
    _define_thumb("cortex-m3", 2, "thumbv7m-none-eabi", "-mcpu=cortex-m3"),
    _define_thumb("cortex-m4", 2, "thumbv7em-none-eabihf", "-mcpu=cortex-m4", "-mfloat-abi=hard"),
)
_OPTIONAL_FLAGS = (
    "-ffunction-sections",
    "-fdata-sections",
    "-ffreestanding",
    "-fno-omit-frame-pointer",
    "-fstack-protector-strong",
    "-fvisibility=hidden",
)


def choose_target(random: Random) -> Target:
    return random.choices(TARGETS, [target.weight for target in TARGETS])[0]


def choose_flags(random: Random, target: Target) -> tuple[str, ...]:
    level = random.choices(("-Oz", "-Os", "-O2"), (7, 2, 1))[0]
    optional_flags = [flag for flag in (*_OPTIONAL_FLAGS, *target.optional_flags) if random.random() < 0.15]
    return (*target.flags, level, random.choice(("-fPIC", "-fno-pic")), *optional_flags)
