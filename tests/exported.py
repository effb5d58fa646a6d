"""Runs an exported model using only the information in its file. Shared with benchmarks/exports.py."""

import ctypes
import json
import operator
import re
import subprocess
from collections import namedtuple
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from scipy.special import expit

from heuristics.llvm.toolchain import find_clang

SUFFIXES = {"onnx": ".onnx", "llvm": ".ll", "c": ".c", "rules": ".txt"}
STRICT_FLAGS = ("-Wall", "-Wextra", "-pedantic", "-Werror", "-Wno-unused-command-line-argument")
Result = namedtuple("Result", ["answers", "gains"])

_STRING = r'"(?:[^"\\]|\\.)*"'
_NAME = rf"(\w+|{_STRING})"
_VERBS = {"add": operator.add, "subtract": operator.sub, "multiply by": operator.mul, "divide by": operator.truediv}
_ACTIVATIONS = {"identity": np.copy, "relu": lambda sums: np.maximum(sums, 0), "tanh": np.tanh, "logistic": expit}


def run_export(format, path, tables, *flags):
    """Return a `Result` for each kind's feature table in `tables`. Its gains are None if the file has no estimate."""
    runner = {"onnx": _run_onnx, "llvm": _run_llvm, "c": _run_c, "rules": _run_rules}[format]
    return runner(Path(path).absolute(), tables, *flags)


def _build_rows(table, features):
    return np.ascontiguousarray(table[list(features)].to_numpy(float))


def _run_onnx(path, tables):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    kinds = json.loads({entry.key: entry.value for entry in model.metadata_props}["heuristics"])["kinds"]
    feeds = {metadata["input"]: _build_rows(tables[kind], metadata["features"]) for kind, metadata in kinds.items()}
    evaluator = ReferenceEvaluator(model)
    with np.errstate(all="ignore"):  # Its Sigmoid overflows on the side that it discards.
        values = dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))
    outputs = {kind: metadata["outputs"] for kind, metadata in kinds.items()}
    return {kind: Result(values[names["answer"]], values.get(names.get("gain"))) for kind, names in outputs.items()}


def _run_llvm(path, tables, *flags):
    library, results = _compile_library(path, "-Wno-override-module", *flags), {}
    for kind, name, comments in re.findall(
        rf"(?m)^; kind ({_STRING}): @(\w+)_answer.*\n((?:; .*\n)*)", path.read_text()
    ):
        features = map(json.loads, re.findall(rf"row\[\d+\] ({_STRING})", comments))
        results[json.loads(kind)] = _call_functions(library, name, _build_rows(tables[json.loads(kind)], features))
    return results


def _run_c(path, tables, *flags):
    library, results = _compile_library(path, "-std=c99", "-ffreestanding", *STRICT_FLAGS, *flags), {}
    header = path.with_suffix(".h").read_text()
    for kind, name in re.findall(rf"(?ms)^/\* kind ({_STRING}).*?^int (\w+)_answer", header):
        names = ctypes.pointer(ctypes.c_char_p.in_dll(library, f"{name}_features"))
        features = []
        while (feature := names[len(features)]) is not None:
            features.append(feature.decode())
        results[json.loads(kind)] = _call_functions(library, name, _build_rows(tables[json.loads(kind)], features))
    return results


def _compile_library(path, *flags):
    """Compile `path` to a shared library without linking any other, so that a library call fails to link."""
    output = path.with_name(f"{path.name}.so")
    link = ("-shared", "-nostdlib", "-fuse-ld=lld", "-Wl,--no-undefined")
    subprocess.run([find_clang(), "-O2", "-fPIC", *flags, *link, path, "-o", output], check=True)
    return ctypes.CDLL(str(output))


def _call_functions(library, name, rows):
    def call_for_each_row(symbol, return_type):
        function = ctypes.CFUNCTYPE(return_type, ctypes.c_char_p)((symbol, library))
        return np.array([function(row.tobytes()) for row in rows])

    gains = call_for_each_row(f"{name}_gain", ctypes.c_double) if hasattr(library, f"{name}_gain") else None
    return Result(call_for_each_row(f"{name}_answer", ctypes.c_int) == 1, gains)


def _run_rules(path, tables):
    results = {}
    for head, sections in _parse_blocks(path.read_text()):
        kind = _unquote_name(re.fullmatch(f"kind {_NAME}:", head)[1])
        states = {title: _RulesInterpreter(tables[kind]).evaluate_block(block) for title, block in sections}
        results[kind] = Result(states["answer:"].answers, states["gain:"].sums if "gain:" in states else None)
    return results


def _parse_blocks(text):
    """Parse `text` into pairs of a line and the block that is indented under it."""
    blocks = [[]]
    for indent, line in re.findall(r"(?m)^((?:  )*)([^#\s].*)$", text):
        depth = len(indent) // 2
        blocks[depth + 1 :] = [[]]
        blocks[depth].append((line, blocks[-1]))
    return blocks[0]


def _unquote_name(name):
    return json.loads(name) if name.startswith('"') else name


class _RulesInterpreter:
    """Evaluates one section of the rules for all rows at once."""

    def __init__(self, table):
        self.features = {name: column.to_numpy(float) for name, column in table.items()}
        self.precision = np.float64
        self.answers, self.sums = np.full(len(table), None), np.full(len(table), np.nan)

    def evaluate_block(self, block, rows=None):
        rows = np.arange(len(self.sums)) if rows is None else rows
        for line, children in block:
            if match := re.fullmatch(rf"if {_NAME} (?:is known|<= (\S+))( or missing)?:", line):
                values = self.features[_unquote_name(match[1])][rows].astype(self.precision)
                is_true = np.where(np.isnan(values), bool(match[3]), values <= self.precision(float(match[2] or "inf")))
                self.evaluate_block(children, rows[is_true])
            elif line == "else:":
                self.evaluate_block(children, rows[~is_true])
            else:
                self._execute_line(line, rows)
        return self

    def _execute_line(self, line, rows):
        if match := re.fullmatch(rf"add (\S+)(?: \* {_NAME})?", line):
            self.sums[rows] += float(match[1]) * (self.features[_unquote_name(match[2])][rows] if match[2] else 1)
        elif line in ("yes", "no"):
            self.answers[rows] = line == "yes"
        elif match := re.fullmatch(r"start the sum at (\S+)", line):
            self.sums[rows] = float(match[1])
        elif match := re.fullmatch(r"yes if the sum > (\S+), else no", line):
            self.answers[rows] = self.sums[rows] > float(match[1])
        elif match := re.fullmatch(f"scale {_NAME}: (.*)", line):
            for verb, operand in (step.rsplit(" ", 1) for step in match[2].split(", ")):
                self.features[_unquote_name(match[1])] = _VERBS[verb](
                    self.features[_unquote_name(match[1])], float(operand)
                )
        elif match := re.fullmatch(rf"set {_NAME} to (\S+) if it is missing", line):
            values = self.features[_unquote_name(match[1])]
            self.features[_unquote_name(match[1])] = np.where(np.isnan(values), float(match[2]), values)
        elif match := re.fullmatch(rf"set (\w+) to 1 if {_NAME} is missing, else 0", line):
            self.features[match[1]] = np.isnan(self.features[_unquote_name(match[2])]).astype(float)
        elif match := re.fullmatch(rf"copy {_NAME} to (\w+)", line):
            self.features[match[2]] = self.features[_unquote_name(match[1])]
        elif match := re.fullmatch(r"set (\w+) to (\w+)\(the sum\)", line):
            self.features[match[1]] = _ACTIVATIONS[match[2]](self.sums)
        elif line == "read a missing feature as 0":
            self.features = {name: np.where(np.isnan(values), 0, values) for name, values in self.features.items()}
        else:
            assert line == "compare in single precision", line
            self.precision = np.float32
