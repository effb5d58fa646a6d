"""Test utilities: small programs, and functions that compile them with plain clang or under a policy."""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from heuristics.compiling.build import build, run_early_passes
from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.compiling.policy import Policy
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.stages import Stage
from heuristics.compiling.validation import run_validated
from heuristics.decisions.registry import select_decisions
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.printed_module import PrintedModule
from heuristics.llvm.driver.clang import front_end, read_setup
from heuristics.llvm.toolchain import find_toolchain
from heuristics.model.classifier import Classifier
from heuristics.model.model import Model
from heuristics.support.isolation import run_isolated
from heuristics.transforms.costs import Costs

CASES = Path(__file__).parent / "cases"
TARGETS = ("x86_64-linux-gnu", "aarch64-linux-gnu", "thumbv7m-none-eabi", "riscv32-unknown-elf", "mipsel-linux-gnu")

# Freestanding, with a site of every kind. At -Oz, LLVM keeps `mix` as a function, which costs bytes.
LIBRARY = """\
void note(int);
static int pick(int how, int a, int b) {
    if (how < 1) return a * b + (a >> 3) - b / 7;
    if (how < 2) return a - b;
    if (how < 3) return (a ^ b) * 31 + a % 5;
    return a / (b | 1) + how;
}
static int traced(int how, int a) {
    for (int i = 0; i < how; i++) note(a + i);
    return a + 1;
}
int first(int a, int b) { return pick(1, a, b) < a ? a : traced(0, b); }
int second(int a, int b) { return pick(0, a, b) + traced(0, a); }
static int mix(const int *p) { note(p[0]); note(p[1]); return p[0] + p[1]; }
int third(int a, int b) {
    int one[2] = {a, b}, other[2] = {b, a};
    return pick(2, mix(one), mix(other));
}
void scale(int *out, int n, int a, int b) {
    for (int i = 0; i < n; i++) { note(i); out[i] = a * b + (a ^ 5) * i; }
}
int sum(const int *values) {
    int total = 0;
    for (int i = 0; i < 6; i++) { note(values[i]); total += values[i]; }
    return total;
}
int guard(int a, int b) {
    if (a > 3) { b = b * 5 + a; note(b); }
    return b;
}
"""
# Sites of the kinds that most programs lack.
RARE_SITES = """\
static const int digits[200] = {1, 0, 1}, numbers[40] = {5, 100, 7};
void note(int);
static __attribute__((noinline)) void visit(int *p) { note(*p); note(++*p); note(p[1]); }
static __attribute__((noinline)) void visit_thrice(int *p) { visit(p); visit(p); visit(p); note(*p); }
void visit_often(int *p) { visit_thrice(p); visit_thrice(p); note(0); }
int read_tables(int i) { return digits[i] + numbers[i]; }
void emit(int);
void emit_all(void) {
    emit(3); emit(9); emit(4); emit(1); emit(8); emit(2); emit(7); emit(5); emit(0); emit(6);
}
"""
MAIN = """\
int printf(const char *, ...), first(int, int), second(int, int), third(int, int), sum(const int *), guard(int, int);
void scale(int *, int, int, int);
static unsigned noted;
void note(int value) { noted = noted * 33 + value; }
int main(void) {
    int values[6];
    scale(values, 6, first(9, 4), second(20, 3));
    int total = sum(values) + third(7, 2);
    total += guard(5, 6);
    printf("%d %u\\n", total, noted);
}
"""


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return str(name)


def write_program(directory="program"):
    write_file(Path(directory, "library.c"), LIBRARY)
    write_file(Path(directory, "main.c"), MAIN)
    return Path(directory)


def get_target_flags(target):
    return ["--no-default-config", f"--target={target}", "-ffreestanding"]


def run_process(*command, **keywords):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **keywords)


def get_output(*command, **keywords):
    completed = run_process(*command, **keywords)
    assert completed.returncode == 0, completed.stderr
    return completed.stdout


def run_heuristics(*arguments, **keywords):
    """Run the `heuristics` command with `arguments` in a subprocess."""
    return run_process(sys.executable, "-m", "heuristics", *arguments, **keywords)


def assert_error_line(completed):
    """Assert that `completed` failed with a single error line, and return that line."""
    assert completed.returncode == 1, completed.stderr
    assert re.fullmatch(r"heuristics: .+\n", completed.stderr), completed.stderr
    return completed.stderr


def compile_with_clang(*arguments):
    get_output("clang", *arguments, "-c", "-o", "clang.o")
    return Path("clang.o").read_bytes()


def run_launcher(options, *arguments):
    """Run `heuristics cc --strict` with `options`, and return the object and the standard error."""
    completed = run_heuristics("cc", "--strict", *options, "clang", *arguments, "-c", "-o", "ours.o")
    assert completed.returncode == 0, completed.stderr
    return Path("ours.o").read_bytes(), completed.stderr


def get_total_size(path):
    """Return the bytes of code, data and unwind tables in `path`, according to llvm-size."""
    section_pattern = r"^\.(?:text|rodata|data|eh_frame|gcc_except_table|got|plt|init_array|ARM\.ex)\S* +(\d+)"
    return sum(map(int, re.findall(section_pattern, get_output("llvm-size", "-A", path), re.MULTILINE)))


def link_and_run(*inputs):
    get_output("clang", *inputs, "-o", "program.exe")
    return get_output("./program.exe")


def create_constant_model(*kinds, target="x86_64", level="-Oz", objective="time"):
    """Its objective is not size by default, so that `cc` and `evaluate` keep its object even if clang's is smaller."""
    return Model(target, level, {kind: Classifier(constant=True) for kind in kinds}, {"objective": objective})


class SiteMatchPolicy(Policy):
    """Answers yes at every site that has the given `fields`, ignoring `worth_asking`."""

    def __init__(self, **fields):
        self.fields = fields

    def decide(self, query):
        return all(getattr(query.site, name) == value for name, value in self.fields.items())


class OptimisedModule(NamedTuple):
    text: str
    yeses: list

    def body(self, name):
        return get_function_body(self.text, name)


def get_function_body(text, name):
    """Return the instructions of the function `name`, without the numbers of attribute groups and metadata."""
    body = re.search(rf"^define [^\n]*@{name}\([^\n]*\n(.*?)^}}", text, re.MULTILINE | re.DOTALL)[1]
    return re.sub(r" #\d+|, ![\w.]+ !\d+| *; preds.*", "", body)


def disassemble_bitcode(bitcode):
    """Print `bitcode` with libLLVM, since `llvm-dis` may be older than clang."""
    setup = read_setup(find_toolchain(), ["-Oz"])
    return run_in_child(lambda: PrintedModule(Module(setup, bitcode)).text)


def run_stock_passes(setup, bitcode, passes):
    """Return the IR that `passes` make of `bitcode`, like `opt -S`, which may be older than clang."""

    def work():
        (module := Module(setup, bitcode)).run_passes(passes)
        return PrintedModule(module).text

    return run_in_child(work)


def run_in_child(work):
    return run_isolated(work, 60).unwrap()


def load_source(source, kinds=None, flags=("-Oz",), exclude=()):
    toolchain = find_toolchain()
    recipe = Recipe(read_setup(toolchain, flags), select_decisions(kinds), exclude)
    return recipe, front_end(toolchain, str(source), flags).data


def optimise_source(text, policy, kinds=None, *, name="x.c", flags=("-Oz",), exclude=()):
    """Optimise the source `text` under `policy`, and return the IR and the applied yeses."""
    recipe, bitcode = load_source(write_file(name, text), kinds, flags, exclude)

    def load_module(setup, bitcode):
        run_early_passes(module := Module(setup, bitcode))
        return module

    def run_pipeline(module, recipe):
        (runner := PipelineRunner(module, recipe, policy)).run()
        module.verify()
        return runner, (module.write_bitcode(), runner.yeses)

    optimised, yeses = run_in_child(lambda: run_validated(recipe, bitcode, policy, run_pipeline, load_module))
    return OptimisedModule(disassemble_bitcode(optimised), yeses)


def compile_with_policy(source, policy, kinds=None, flags=("-Oz",)):
    recipe, bitcode = load_source(source, kinds, flags)
    return run_in_child(lambda: build(recipe, bitcode, policy))


def create_zero_overhead_costs(setup):
    """Return costs under which every legal merge and outline is a candidate."""
    return Costs(lambda instruction: 1, call=0, move=0, jump=0, branch=0, select=0, prologue_epilogue=0)


def apply_sharing(ir, decision, policy=None):
    """Apply `decision` alone to `ir`. Without `policy`, every answer is yes."""
    bitcode = subprocess.run(["llvm-as", "-o", "-"], input=ir.encode(), stdout=subprocess.PIPE, check=True).stdout
    recipe = Recipe(read_setup(find_toolchain(), ["-Oz"]), select_decisions([decision]))

    def work():
        with Module(recipe.setup, bitcode) as module:
            (runner := PipelineRunner(module, recipe, policy or SiteMatchPolicy())).run(first=Stage.SHARE)
            return module.write_bitcode(), runner.yeses

    optimised, yeses = run_in_child(work)
    return OptimisedModule(disassemble_bitcode(optimised), yeses)
