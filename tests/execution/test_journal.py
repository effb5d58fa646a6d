"""The journal's validity, and the file systems that it works on."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import heuristics as hx
from harness import LIBRARY, get_output, run_heuristics, write_file
from heuristics.execution.journal import Journal

pytestmark = pytest.mark.slow

NO_SHARED_MMAP = """\
#define _GNU_SOURCE
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
void *mmap(void *address, size_t length, int protection, int flags, int descriptor, off_t offset) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if ((flags & MAP_SHARED) && readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/network/")) {
        errno = ENODEV;
        return MAP_FAILED;
    }
    return (void *)syscall(SYS_mmap, address, length, protection, flags, descriptor, offset);
}
void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));
"""


def run_search(directory, iterations, **environment):
    arguments = ["--decisions", "inline", "--iterations", iterations, "-j", 1]
    completed = run_heuristics(
        "search", write_file("x.c", LIBRARY), "--out", directory, *arguments, env=os.environ | environment
    )
    assert completed.returncode == 0, completed.stderr
    return completed.stderr


def test_journal_from_edited_code_with_the_same_version_is_not_reused():
    shutil.copytree(Path(hx.__file__).parent, "checkout/heuristics")
    checkout = str(Path("checkout").absolute())
    assert run_search("run", 1) == ""
    assert run_search("run", 2, PYTHONPATH=checkout) == ""
    source = Path(checkout, Path(hx.__file__).parent.name, "errors.py")
    source.write_text(f"{source.read_text()}# edited\n")
    with closing(sqlite3.connect("run/journal.sqlite")) as journal, journal:
        journal.execute("UPDATE jobs SET failure = 'stale result'")
    assert "measured again" in run_search("run", 3, PYTHONPATH=checkout)
    assert set(hx.Run("run").failures) == {""}


def test_search_runs_and_resumes_without_shared_mmap():
    get_output("clang", "-shared", "-fPIC", write_file("shim.c", NO_SHARED_MMAP), "-o", "shim.so")
    for iterations in (1, 2):
        assert run_search("network/run", iterations, LD_PRELOAD=str(Path("shim.so").absolute())) == ""
        assert hx.Run("network/run").manifest["limits"]["iterations"] == iterations


def test_journal_locked_by_another_program_is_reported():
    path = Path("journal.sqlite")
    with closing(Journal(path)), pytest.raises(hx.HeuristicsError, match="close the program that has it open"):
        Journal(path)
