"""Write the size figures into the README and docs/figures.md, and measure what results/ lacks for them. Resumable."""

import argparse
import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measurements import LONG_SEARCH_BUILDS, MEASUREMENTS, SEARCH_TARGETS, SHORT_SEARCH_BUILDS

import heuristics as hx
from heuristics.results.bootstrap import bootstrap_mean

REPOSITORY_ROOT = Path(__file__).parent.parent
TARGET_LABELS = {"x86_64": "x86-64", "thumb": "Cortex-M4", "aarch64": "AArch64"}
SHORT_SEARCH, LONG_SEARCH = f"search-{SHORT_SEARCH_BUILDS}", f"search-{LONG_SEARCH_BUILDS}"
METHOD_LABELS = {
    "model": "model",
    SHORT_SEARCH: f"search of {SHORT_SEARCH_BUILDS} builds",
    LONG_SEARCH: f"search of {LONG_SEARCH_BUILDS} builds",
    "gcc": "GCC",
}
_HEADLINE_COLUMNS = ("Code", "Total", "Without newlib", "Median", "Worst", "Run time added", "Builds")
_ALL_COLUMNS = (*_HEADLINE_COLUMNS[:5], "C", "C++", *_HEADLINE_COLUMNS[5:])
_TABLE_PATTERN = re.compile(r"(<!-- figures\.py: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def format_cell(value: object) -> str:
    return f"{round(value, 1) + 0:.1f}".replace("-", "\N{MINUS SIGN}") if isinstance(value, float) else str(value)


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(format_cell, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def format_interval(mean: float, low: float, high: float) -> str:
    return f"{format_cell(mean)} ({format_cell(low)} to {format_cell(high)})"


def load_sizes(name: str) -> pd.DataFrame:
    sizes = MEASUREMENTS[name].load_or_measure()
    assert sizes["total_saved"].any(), f"{name} applied no decision"
    return sizes


def summarise_sizes(sizes: pd.DataFrame) -> dict[str, object]:
    """Return the cells of a measurement, by column. The columns for which it has no data are missing."""
    summary = hx.headline(sizes)
    cells = {
        part.title(): format_interval(*(summary[f"{part}_saved{bound}"] for bound in ("", "_low", "_high")))
        for part in ("code", "total")
    }
    cells |= {"Median": summary["median_total_saved"], "Worst": summary["worst_total_saved"]}
    cells |= {language: hx.headline(group)["total_saved"] for language, group in sizes.groupby("language")}
    if "own_before" in sizes:
        shares = (sizes["total_before"] - sizes["total_after"]) / sizes["own_before"]
        cells["Without newlib"] = float(-100 * np.expm1(np.log1p(-shares).mean()))
    if "time_added" in sizes:
        logarithms = np.log1p(sizes["time_added"].dropna() / 100)
        cells["Run time added"] = format_interval(*100 * np.expm1([logarithms.mean(), *bootstrap_mean(logarithms)]))
    if "builds" in sizes:  # The median, since the first link on a machine also compiles the model to native code.
        cells["Builds"] = float(sizes["builds"].median())
    return cells


def format_summaries(labels: Mapping[str, str], columns: Sequence[str]) -> str:
    """Return a row for each measurement in `labels`, with those of `columns` that any of them has."""
    cells_by_label = {label: summarise_sizes(load_sizes(name)) for name, label in labels.items()}
    columns = [column for column in columns if any(column in cells for cells in cells_by_label.values())]
    rows = ([label, *(cells.get(column, "") for column in columns)] for label, cells in cells_by_label.items())
    return format_table(["Percent saved", *columns], rows)


def label_link_measurements(split: str, methods: Iterable[str]) -> dict[str, str]:
    return {
        name: f"{target_label}, {METHOD_LABELS[method]}"
        for target, target_label in TARGET_LABELS.items()
        for method in methods
        if (name := f"{split}/lto-{method}-{target}") in MEASUREMENTS
    }


def format_link_headline() -> str:
    return format_summaries(label_link_measurements("test", ["model", LONG_SEARCH]), _HEADLINE_COLUMNS)


def format_link_split(split: str) -> str:
    table, shares = format_summaries(label_link_measurements(split, METHOD_LABELS), _ALL_COLUMNS), []
    for target in SEARCH_TARGETS:
        short, long = (hx.headline(load_sizes(f"{split}/lto-{name}-{target}")) for name in (SHORT_SEARCH, LONG_SEARCH))
        shares.append(f"{short['total_saved'] / long['total_saved']:.0%} on {TARGET_LABELS[target]}")
    return f"{table}\nOf the longer search's saving, the shorter one has {' and '.join(shares)}.\n"


def format_link_programs() -> str:
    rows = []
    for target in SEARCH_TARGETS:
        tables = [load_sizes(f"test/lto-{method}-{target}") for method in METHOD_LABELS]
        for name, size in tables[0]["total_before"].items():
            savings = (table.loc[name, "total_saved"] for table in tables)
            rows.append([f"{TARGET_LABELS[target]}, {name}", f"{size:,}", *savings])
    labels = (label[0].upper() + label[1:] for label in METHOD_LABELS.values())
    return format_table(["Program", "clang's bytes", *labels], rows)


def format_link_time() -> str:
    seconds = MEASUREMENTS["test/lto-build-time-x86_64"].load_or_measure()
    seconds.loc["All together"] = seconds.sum()
    plain = seconds["plain_compile"] + seconds["plain_link"]
    ratios = [(seconds[column] + seconds["model_link"]) / plain for column in ("plain_compile", "model_compile")]
    header = [
        "Program",
        "Plain build, CPU seconds",
        "Builds, launcher on the link",
        "Builds, launcher on every command",
    ]
    return format_table(header, pd.concat([plain, *ratios], axis="columns").itertuples())


def format_per_file_model() -> str:
    return format_summaries({"test/model": "The model"}, _ALL_COLUMNS)


def format_per_file_inliner() -> str:
    return format_summaries({"validation/inliner": "The `inline` classifier alone"}, _HEADLINE_COLUMNS)


def format_opentuner() -> str:
    rows = []
    for build, pattern in {"With LTO": "validation/lto-{}-x86_64", "File by file": "validation/{}"}.items():
        tables = {
            "OpenTuner": load_sizes(pattern.format("opentuner")),
            "the search": load_sizes(pattern.format(LONG_SEARCH)),
        }
        saved_bytes = {label: int((t["total_before"] - t["total_after"]).sum()) for label, t in tables.items()}
        for label, sizes in tables.items():
            savings = (hx.headline(sizes)[key] for key in ("code_saved", "total_saved", "worst_total_saved"))
            ratio = saved_bytes[label] / saved_bytes["OpenTuner"]
            rows.append([f"{build}, {label}", *savings, f"{saved_bytes[label]:,}", f"{ratio:.2f}"])
    return format_table(["Percent saved", "Code", "Total", "Worst", "Bytes saved", "To OpenTuner's"], rows)


def replace_tables(text: str, tables: Mapping[str, str]) -> str:
    return _TABLE_PATTERN.sub(
        lambda match: f"{match[1]}\n{tables[match[2]]}\n{match[3]}" if match[2] in tables else match[0], text
    )


FORMATTERS = {
    "link_headline": format_link_headline,
    "link_test": partial(format_link_split, "test"),
    "link_programs": format_link_programs,
    "link_time": format_link_time,
    "link_validation": partial(format_link_split, "validation"),
    "per_file_model": format_per_file_model,
    "per_file_inliner": format_per_file_inliner,
    "opentuner": format_opentuner,
}


def match_measurements(pattern: str) -> list[str]:
    if not (names := fnmatch.filter(MEASUREMENTS, pattern)):
        raise argparse.ArgumentTypeError(f"no measurement matches {pattern!r}; choose from {', '.join(MEASUREMENTS)}")
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Measurements: {' '.join(MEASUREMENTS)}")
    parser.add_argument("tables", nargs="*", choices=FORMATTERS, help="the tables to write; with no names, all")
    parser.add_argument(
        "--measure",
        nargs="+",
        type=match_measurements,
        metavar="NAME",
        help="only complete these measurements, which may be glob patterns, and write no table",
    )
    parser.add_argument("--programs", nargs="+", metavar="NAME", help="with --measure, only these programs")
    parser.add_argument("--again", action="store_true", help="with --measure, first discard the stored results")
    options = parser.parse_args()
    if options.tables if options.measure else options.programs or options.again:
        parser.error("--programs and --again need --measure, which takes no tables")
    if options.measure:
        measurements = [MEASUREMENTS[name] for names in options.measure for name in names]
        if unknown := set(options.programs or ()).difference(*(item.list_programs() for item in measurements)):
            parser.error(f"these measurements have no program named {', '.join(sorted(unknown))}")
        for measurement in measurements if options.again else ():
            measurement.discard_rows(options.programs)
        for measurement in measurements:
            measurement.measure_missing(options.programs)
            print(measurement.name, measurement.read_rows().to_string(), sep="\n")
        return
    for name in options.tables or FORMATTERS:
        print(table := FORMATTERS[name]())
        for page in (REPOSITORY_ROOT / "README.md", REPOSITORY_ROOT / "docs" / "figures.md"):
            page.write_text(replace_tables(page.read_text("utf-8"), {name: table}), "utf-8")


if __name__ == "__main__":
    main()
