"""The interface to clang's driver: flags, driver jobs, and the front-end and back-end invocations."""

lazy from heuristics.llvm.driver.clang import Setup, front_end, plain_object

__all__ = ["Setup", "front_end", "plain_object"]
