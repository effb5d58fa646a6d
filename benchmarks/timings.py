"""Measure the CPU seconds of each command and public function, start-up included, on a sample and a real project."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from common import CC, compile_source, get_cpu_seconds
from sklearn.tree import DecisionTreeClassifier

import heuristics as hx
from heuristics.inputs.project import Project

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("inputs", nargs="*", default=["samples/containers", "libyaml"])
parser.add_argument("--budget", type=float, default=60, help="CPU seconds for each search")
options = parser.parse_args()


def build_project(project: Project, output: Path, launcher: Sequence[str | Path]) -> None:
    for source in project.sources:
        if not compile_source(source, output, *launcher):
            raise SystemExit(f"{source.name} does not compile")


def measure_timings(name: str, directory: Path) -> dict[str, float]:
    seconds = {}

    def time_call[T](label: str, function: Callable[[], T]) -> T:
        start = get_cpu_seconds()
        result = function()
        seconds[label] = round(get_cpu_seconds() - start, 2)
        print(f"{name}: {label}: {seconds[label]}", file=sys.stderr)
        return result

    def time_command(label: str, *args: object) -> None:
        time_call(
            label, lambda: subprocess.run([CC[0], *label.split(), *map(str, args)], check=True, capture_output=True)
        )

    time_command("--help")
    time_command("doctor")
    time_command("search", name, "--budget", options.budget, "--out", directory / "run")
    time_command("train", directory / "run", "--out", directory / "model.json")
    time_command("evaluate", name)
    time_command("rerun", directory / "run")
    for export_format in ("c", "llvm", "onnx", "rules"):
        time_command(
            f"export --format {export_format}", directory / "model.json", "--out", directory / f"model.{export_format}"
        )
    time_command("export --format decisions", directory / "run", "--out", directory / "decisions.json")
    (project,) = time_call("corpus", lambda: hx.corpus(name))
    launchers = {"plain clang": (), "cc": CC, "cc --replay": (*CC, "--replay", directory / "run")}
    for label, launcher in launchers.items():
        time_call(label, partial(build_project, project, directory / "object.o", launcher))
    run = time_call("Run", lambda: hx.Run(directory / "run"))
    points = time_call("Run.branch_points", lambda: run.branch_points)
    entries = sorted(run.manifest["inputs"], key=lambda entry: len(entry["kept"]))
    module, flip_count = (median_entry := entries[(len(entries) - 1) // 2])["module"], len(median_entry["kept"])
    print(f"{name}: Run.tree and Run.explain get {module}, with {flip_count} kept flips", file=sys.stderr)
    time_call("Run.tree", lambda: run.tree(module)._repr_png_())
    time_call("Run.explain", lambda: run.explain(module)._repr_html_())
    time_call("Run.stack_frames", lambda: run.stack_frames)
    time_call("plot_gains", lambda: hx.plot_gains(points)._repr_png_())
    model = time_call("Model.load", lambda: hx.Model.load(directory / "model.json"))
    tree_model = time_call("train, one tree", lambda: hx.train(points, DecisionTreeClassifier(max_depth=3)))
    time_call("validation", lambda: hx.validation(model))
    time_call("Model.predict", lambda: model.predict(points))
    time_call("plot_rules", lambda: hx.plot_rules(tree_model, "passes", points)._repr_png_())
    time_call("load_dataset", lambda: hx.load_dataset(run).data)
    time_call("shipped_model", lambda: hx.shipped_model("x86_64"))
    time_call("describe_features", hx.describe_features)
    return seconds


with tempfile.TemporaryDirectory() as root:
    table = {name: measure_timings(name, Path(root, str(index))) for index, name in enumerate(options.inputs)}
print(pd.DataFrame(table).to_string())
