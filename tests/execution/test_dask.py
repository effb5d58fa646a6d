"""A real Dask scheduler and two workers, all on loopback."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
from pandas.testing import assert_frame_equal

import heuristics as hx
from faults import (
    filter_running,
    get_breakpoint_search_args,
    get_mount_prefix,
    start_in_background,
    start_process,
    wait_for_blocked_job,
    wait_for_exit,
    wait_until,
    write_breakpoint_plugin,
)
from harness import assert_error_line, create_constant_model, run_heuristics, write_file, write_program
from heuristics.llvm.toolchain import find_toolchain

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed")


class Cluster(NamedTuple):
    address: str
    scheduler: object
    workers: list
    client_directory: Path
    """Where mounting is permitted, the workers see an empty directory here."""


def find_free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory, client_directory, ports = (
        tmp_path_factory.mktemp("cluster"),
        tmp_path_factory.mktemp("client"),
        find_free_ports(6),
    )
    address = f"tcp://127.0.0.1:{(port := ports.pop())}"
    with ExitStack() as stack:

        def start_dask(*arguments, prefix=()):
            # Dask serves its health checks at the dashboard's address even with no dashboard.
            loopback_flags = f"--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:{ports.pop()}".split()
            environment = {"XDG_CACHE_HOME": str(directory), "DASK_TEMPORARY_DIRECTORY": str(directory)}
            args = [*prefix, sys.executable, "-m", "dask", *arguments, *loopback_flags]
            redirections = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            return stack.enter_context(
                start_process(*args, cwd=directory, env=os.environ | environment, **redirections)
            )

        scheduler, mount_prefix = start_dask("scheduler", "--port", port), get_mount_prefix(client_directory) or ()
        options = ("worker", address, "--nthreads", 1, "--no-nanny", "--worker-port")
        workers = [start_dask(*options, ports.pop(), prefix=mount_prefix) for _ in range(2)]
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        (client_directory / "clang").symlink_to(find_toolchain().clang)
        yield Cluster(address, scheduler, workers, client_directory)


@pytest.fixture(autouse=True)
def _use_client_clang(cluster, monkeypatch):
    monkeypatch.setenv("HEURISTICS_CLANG", str(cluster.client_directory / "clang"))


def test_search_that_loses_a_worker_equals_local_search(completed_run, cluster):
    inputs, out = write_program(cluster.client_directory / "program"), cluster.client_directory / "run"
    options = (
        "--decisions",
        "inline,licm,unroll",
        "--plugin",
        write_breakpoint_plugin(),
        "--scheduler",
        cluster.address,
    )
    with start_in_background("search", inputs, "--out", out, *options) as search:
        ancestors = [parent.pid for parent in wait_for_blocked_job().parents()]
        (worker,) = [worker for worker in cluster.workers if worker.pid in ancestors]
        descendants = worker.children(True)
        worker.kill()
        result = wait_for_exit(search)
    assert (result.returncode, result.stderr) == (0, "")
    wait_until(lambda: not filter_running(descendants))
    run = hx.Run(out)
    assert_frame_equal(run.branch_points, completed_run.branch_points)
    assert_frame_equal(run.results, completed_run.results)
    assert run.rerun(scheduler=cluster.address)["matches"].all()


def test_workers_do_not_need_the_clients_files(completed_run, cluster):
    if not get_mount_prefix(cluster.client_directory):
        pytest.skip("mounting is not permitted, so the client's files cannot be hidden from the workers")
    inputs = write_program(cluster.client_directory / "evaluated")
    with distributed.Client(cluster.address, set_as_default=False) as client:
        assert set(client.run(os.path.exists, str(inputs)).values()) == {False}
    policies = {"model": create_constant_model("inline"), "run": completed_run}
    sizes = hx.evaluate(policies, inputs, scheduler=cluster.address, jobs=1)
    assert_frame_equal(sizes, hx.evaluate(policies, inputs, jobs=1))
    assert sizes["yeses"].all()
    input_path = write_file(cluster.client_directory / "input", "")
    runtime_options = {"objective": "time", "run": f"sh -c 'cat {input_path} && {{exe}}'", "jobs": 1}
    assert len(hx.evaluate(create_constant_model("inline"), inputs, scheduler=cluster.address, **runtime_options)) == 1


def test_search_of_a_whole_program_equals_local_search(cluster):
    settings = {"inputs": write_program(cluster.client_directory / "lto"), "flags": ["-flto"], "decisions": "inline"}
    remote, local = hx.search(**settings, scheduler=cluster.address), hx.search(**settings, jobs=1)
    assert len(remote.trials) > 1
    assert_frame_equal(remote.trials, local.trials)
    assert_frame_equal(remote.branch_points, local.branch_points)


def test_worker_with_another_llvm_version_is_refused(cluster, monkeypatch):
    toolchain = find_toolchain()
    Path(write_file("older", "#!/bin/sh\necho clang version 21.1.8\n")).chmod(0o700)
    monkeypatch.setenv("HEURISTICS_LIBLLVM", toolchain.libllvm_path)
    monkeypatch.setenv("HEURISTICS_CLANG", "./older")
    with pytest.raises(hx.HeuristicsError, match=f"refused: it has LLVM {toolchain.version}, and this .* 21.1.8$"):
        hx.search(write_file("x.c", ""), scheduler=cluster.address)


def test_worker_with_other_clang_defaults_is_refused(cluster, monkeypatch):
    monkeypatch.setenv("CCC_OVERRIDE_OPTIONS", "#+-march=haswell")
    with pytest.raises(hx.HeuristicsError, match=r"refused: .* differs from this machine's in cpu"):
        hx.search(write_file("x.c", "int x;"), scheduler=cluster.address, jobs=1)


def test_worker_with_other_package_code_is_refused(cluster):
    shutil.copytree(Path(hx.__file__).parent, "heuristics")
    write_file("heuristics/newer.py", "NEWER = True")
    result = run_heuristics("search", write_file("x.c", ""), "--out", "run", "--scheduler", cluster.address)
    assert "is refused: it has llvm-heuristics" in assert_error_line(result)


def test_malformed_address_is_reported(cluster):
    result = run_heuristics("evaluate", write_file("x.c", ""), "--scheduler", cluster.address.replace("tcp", "tpc"))
    assert "cannot reach a Dask scheduler" in assert_error_line(result)


def test_tls_without_certificates_is_reported(cluster):
    result = run_heuristics("evaluate", write_file("x.c", ""), "--scheduler", cluster.address.replace("tcp", "tls"))
    assert "TLS needs certificates" in assert_error_line(result)


@pytest.mark.parametrize("setting", ["TLS__CA_FILE", "REQUIRE_ENCRYPTION"])
def test_invalid_tls_configuration_is_reported(cluster, monkeypatch, setting):
    monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__{setting}", "True" if "REQUIRE" in setting else "missing.pem")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT", "missing.pem")
    result = run_heuristics("evaluate", write_file("x.c", ""), "--scheduler", cluster.address.replace("tcp", "tls"))
    assert "cannot reach a Dask scheduler" in assert_error_line(result)


def test_worker_address_is_reported(cluster):
    with distributed.Client(cluster.address, set_as_default=False) as client:
        address = min(client.nthreads())
    assert "the address of a worker" in assert_error_line(
        run_heuristics("evaluate", write_file("x.c", ""), "--scheduler", address)
    )


def test_lost_scheduler_is_reported(cluster):
    """This test kills the shared scheduler, so it must be the last."""
    with start_in_background(*get_breakpoint_search_args(), "--scheduler", cluster.address) as search:
        wait_for_blocked_job()
        cluster.scheduler.kill()
        assert "run the same command again" in assert_error_line(wait_for_exit(search))
