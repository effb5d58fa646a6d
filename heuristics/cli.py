"""The command-line interface. Its imports are lazy, so that `--help` is fast."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
lazy import pandas as pd

import heuristics as hx
from heuristics.errors import HeuristicsError
lazy from heuristics.decisions.registry import load_plugin
lazy from heuristics.doctor import check_installation
lazy from heuristics.results.summary import summarise_frames

app = typer.Typer(help=hx.__doc__, add_completion=False, no_args_is_help=True, rich_markup_mode=None)
app.pretty_exceptions_enable = False

_FLAGS_HELP = "Flags for clang go last, after --."
Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT...", help="C, C++, .ll or .bc files, directories, compile_commands.json or corpus names."),
]
RunPath = Annotated[Path, Argument(metavar="RUN")]
TrainingSources = Annotated[
    list[str], Argument(metavar="DATA...", help="Run directories, Parquet files, or shipped datasets, such as x86_64.")
]
LinkCommand = Annotated[str | None, Option(metavar="COMMAND", help="How to link, with {objects} and {exe} in it.")]
Objective = Annotated[str, Option(metavar="NAME", help="size, time, instructions or cycles.")]
SizeWeight = Annotated[float | None, Option(metavar="W", help="The percent of cost that 1% of bytes is worth.")]
RunCommand = Annotated[str | None, Option(metavar="COMMAND", help="How to run the program, with {exe} in it.")]
JobCount = Annotated[int | None, Option("-j", "--jobs", metavar="N", help="Workers. The default is one for each core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers do the compiling.")]
Plugins = Annotated[list[Path] | None, Option(metavar="FILE.py", help="Custom decisions and features.")]
PerFile = Annotated[bool, Option("--per-file", help="Read each file as a separate project.")]
Seed = Annotated[int, Option(metavar="N", help="Breaks ties.")]


def run_cli(arguments: Sequence[str]) -> None:
    """Run a command. The `arguments` after `--` are flags for clang, which the command receives as `context.obj`."""
    separator_index = arguments.index("--") if "--" in arguments else len(arguments)
    app(args=arguments[:separator_index], prog_name="heuristics", obj=arguments[separator_index + 1 :])


@app.command()
def doctor() -> None:
    """Report which clang and libLLVM were found, and how to install what is missing."""
    checks = list(check_installation())
    for component, message, status in checks:
        print(f"{status:6}{component:9}{message}")
    raise typer.Exit(any(check.status == "fault" for check in checks))


@app.command(epilog=_FLAGS_HELP)
def search(
    context: typer.Context,
    inputs: Inputs,
    out: Annotated[Path, Option(metavar="RUN", help="Run directory. The same command resumes it.")],
    decisions: Annotated[str | None, Option(metavar="KIND,...", help="The default is every kind.")] = None,
    per_file: PerFile = False,
    strategy: Annotated[str, Option(metavar="NAME", help="greedy, priority or each.")] = "greedy",
    exact: Annotated[bool, Option("--exact", help="Measure each flip with a full compile.")] = False,
    budget: Annotated[float | None, Option(metavar="CPU_SECONDS", help="For the whole command.")] = None,
    iterations: Annotated[int | None, Option(metavar="N", help="Flips, or priority's compiles, per file.")] = None,
    seed: Seed = 0,
    exclude: Annotated[list[str] | None, Option(metavar="PATTERN", help="Functions or sections to skip.")] = None,
    start: Annotated[Path | None, Option(metavar="MODEL.json", help="Start from this model's decisions.")] = None,
    objective: Objective = "size",
    size_weight: SizeWeight = None,
    link: LinkCommand = None,
    run: RunCommand = None,
    jobs: JobCount = None,
    scheduler: Scheduler = None,
    plugin: Plugins = None,
) -> None:
    """Explore LLVM's decisions, and record what each flip gains."""
    _load_plugins(plugin)
    result = hx.search(**_get_api_arguments(context))
    _print_sizes(result.results)
    if "flash_before" in result.results or "gcc_code" in result.results:
        print(summarise_frames(result.stack_frames))
    is_failed = result.failures != ""
    print(f"{len(is_failed)} branch points ({is_failed.sum()} failed) and {len(result.trials)} trials are in {out}")


@app.command()
def train(
    sources: TrainingSources,
    out: Annotated[Path, Option(metavar="MODEL.json")],
    seed: Seed = 0,
    size_weight: Annotated[float | None, Option(metavar="W", help="The default is the search's.")] = None,
) -> None:
    """Fit one classifier for each kind of decision."""
    if out.exists():
        try:
            hx.Model.load(out)
        except HeuristicsError:
            raise HeuristicsError(f"{out} exists, and is not a model: choose another name") from None
    model = hx.train(sources, seed=seed, size_weight=size_weight)
    model.save(out)
    print(f"Saved on held-out rows:\n{hx.validation(model).to_string()}\nThe model is in {out}")


@app.command(epilog=_FLAGS_HELP)
def evaluate(
    context: typer.Context,
    inputs: Inputs,
    model: Annotated[
        Path | None,
        Option("--model", "--replay", metavar="PATH", help="A model, run or decisions file. The default is shipped."),
    ] = None,
    tries: Annotated[int | None, Option(metavar="N", min=1, help="As in cc.")] = None,
    per_file: PerFile = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with each file and function.")] = False,
    objective: Objective = "size",
    size_weight: SizeWeight = None,
    link: LinkCommand = None,
    run: RunCommand = None,
    jobs: JobCount = None,
    scheduler: Scheduler = None,
    plugin: Plugins = None,
) -> None:
    """Compile and link with a model and with plain clang, and compare the sizes."""
    _load_plugins(plugin)
    sizes = hx.evaluate(model, **_get_api_arguments(context, "model", "as_json"))
    if as_json:
        tables: dict[str, Any] = {
            "projects": sizes.reset_index(),
            "files": sizes.by_file,
            "functions": sizes.by_function,
        }
        rows = {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}
        summary = json.loads(pd.Series(hx.headline(sizes)).to_json())  # NaN becomes null.
        print(json.dumps(summary | rows, indent=1))
    else:
        _print_sizes(sizes)


@app.command(epilog=_FLAGS_HELP)
def profile(
    context: typer.Context,
    source: Annotated[str, Argument(metavar="INPUT", help="One program, or with --counters its instrumented image.")],
    out: Annotated[Path, Option(metavar="FILE.profdata")],
    counters: Annotated[Path | None, Option(metavar="FILE", help="A device's copy of __llvm_prf_cnts.")] = None,
    link: LinkCommand = None,
    run: RunCommand = None,
) -> None:
    """Write a profile for -fprofile-use, by running a program or from the counters of a device."""
    if not counters:
        hx.collect_profile(source, out, flags=context.obj, link=link, run=run)
    elif link or run or context.obj:
        raise HeuristicsError("--counters builds and runs nothing, so it takes no --link, --run or flags")
    else:
        hx.convert_counters(source, counters, out)
    print(f"Wrote {out}")


@app.command()
def export(
    model: Annotated[Path, Argument(metavar="MODEL.json|RUN")],
    format: Annotated[str, Option(metavar="onnx|llvm|c|rules|decisions")],
    out: Annotated[Path, Option(metavar="PATH", help="For c, the header goes beside it.")],
) -> None:
    """Write a model in a form that runs without this package, or a run's decisions for version control."""
    print(f"Wrote {' and '.join(map(str, hx.export(model, format, out)))}")


@app.command()
def rerun(run: RunPath, jobs: JobCount = None, scheduler: Scheduler = None, plugin: Plugins = None) -> None:
    """Compile a run's trials again from its directory alone, and report whether the results match."""
    _load_plugins(plugin)
    trials = hx.Run(run).rerun(jobs, scheduler=scheduler)
    differing = trials[~trials["matches"]]
    declined, mismatches = differing[differing["declined"] > 0], differing[differing["declined"] == 0]
    for title, rows in (("Trials with a yes that this version declines", declined), ("Mismatches", mismatches)):
        if len(rows):
            print(f"{title}:\n{rows.to_string(index=False)}")
    summary = f"{trials['matches'].sum()} of {len(trials)} trials match"
    print(f"{summary}, and {len(declined)} hold a declined yes" if len(declined) else summary)
    raise typer.Exit(not mismatches.empty)


@app.command()
def cc() -> None:
    """Run clang with a model or a run making its decisions. See `heuristics cc --help`."""
    raise HeuristicsError("cc must come first, as in `heuristics cc clang -Oz -c x.c`")


def _load_plugins(plugins: list[Path] | None) -> None:
    for plugin in plugins or ():
        load_plugin(plugin)


def _get_api_arguments(context: typer.Context, *omitted: str) -> dict[str, Any]:
    """Return the options that were set, except `plugin` and `omitted`, as keywords for the command's `hx` function."""
    options = context.params | {"flags": context.obj}
    return {name: value for name, value in options.items() if value is not None and name not in ("plugin", *omitted)}


def _print_sizes(sizes: pd.DataFrame) -> None:
    print(sizes.reset_index().to_string(index=False))
    summary = "Saved: {code_saved}% of code and {total_saved}% of total (worst project: {worst_total_saved}%)"
    if "objective" in sizes:
        summary = f"Saved: {{saved}}% of {sizes['objective'].iloc[0]} (99% interval: {{saved_low}} to {{saved_high}})"
    if "cycles_before" in sizes:
        summary = "Saved: {saved}% of estimated cycles and {total_saved}% of flash"
    if "gain" in sizes:
        summary += "; weighted gain: {gain}"
    if "stored_decisions" in sizes:
        summary += "\n{decisions_matched}% of the stored decisions still match"
    print(summary.format(**hx.headline(sizes)))
