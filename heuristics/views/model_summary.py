"""Displays a model: which kinds are constants, and the results of its validation."""

import html

import pandas as pd

from heuristics.model.model import Model
from heuristics.support.schema import SIZE_OBJECTIVE

_TOTALS = ["classifier", "always_yes", "always_no", "best_possible"]
_BOUNDS = ["classifier_low", "classifier_high", "always_yes_low", "always_yes_high"]


def build_validation_table(model: Model) -> pd.DataFrame:
    """Return the validation report in `model.provenance`, with one row per kind."""
    report = pd.DataFrame.from_dict(model.provenance.get("validation", {}), orient="index")
    report = report.reindex(columns=["rows", *_TOTALS, "accuracy", "grouped_by", "used", *_BOUNDS, "questions"])
    digits = dict.fromkeys([*_TOTALS, *_BOUNDS], _get_decimal_count(model)) | {"accuracy": 3}
    return report.astype(dict.fromkeys(_BOUNDS, float)).round(digits)


def render_model_html(model: Model) -> str:
    """Return the kinds of `model` grouped by how they are answered, and its validation table if it has one."""
    kinds: dict[str, list[str]] = {"Classifier": [], "Constant, always yes": [], "Constant, always no": []}
    for kind, classifier in model.classifiers.items():
        constant = f"Constant, always {'yes' if classifier.constant else 'no'}"
        kinds["Classifier" if classifier.predictor else constant].append(kind)
    objective = f"{model.objective} + {model.size_weight:g} * bytes" if model.size_weight else model.objective
    title = html.escape(f"Model for {model.target} {model.level}, minimising {objective}")
    lines = [html.escape(f"{policy}: {', '.join(names)}") for policy, names in kinds.items() if names]
    validation = _render_validation_html(model) if model.provenance.get("validation") else ""
    return f'<div class="tex2jax_ignore"><p><b>{title}</b><br>{"<br>".join(lines)}</p>{validation}</div>'


def _render_validation_html(model: Model) -> str:
    report = build_validation_table(model)
    format_number = f"{{:,.{_get_decimal_count(model)}f}}".format
    table = report[["used", "rows", *_TOTALS, "accuracy", "grouped_by"]].copy()
    table[_TOTALS] = report[_TOTALS].map(format_number)
    for name in ("classifier", "always_yes"):
        low, high = (report[f"{name}_{bound}"].map(format_number) for bound in ("low", "high"))
        table[name] = table[name].where(report[f"{name}_low"].isna(), table[name] + " (" + low + " to " + high + ")")
    unit = "Bytes" if model.objective == SIZE_OBJECTIVE else f"Percent of {model.objective}"
    intervals = ", with 95% bootstrap intervals" if report["classifier_low"].notna().any() else ""
    caption = html.escape(f"{unit} saved on held-out questions{intervals}. hx.validation(model) returns the numbers.")
    return f"{table.to_html()}<p><small>{caption}</small></p>"


def _get_decimal_count(model: Model) -> int:
    return 0 if model.objective == SIZE_OBJECTIVE else 1
