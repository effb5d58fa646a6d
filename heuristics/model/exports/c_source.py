"""Renders a model as a C source and its header. Both are valid C99 and C++, and need no library."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

from heuristics.model.exports.common import ExportedClassifier, build_exported_classifiers, build_preamble
from heuristics.model.exports.identifiers import create_identifiers, get_symbol_prefix, quote_name
from heuristics.model.layers import ACTIVATIONS, COMPARISONS, Layer
from heuristics.model.model import Model
from heuristics.model.predictor import Predictor
from heuristics.support.json_fields import require

_C_TYPES = {"d": "double", "I": "uint_least32_t", "B": "unsigned char"}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}

_PROLOGUE = """\
#include <float.h>
#include <stdint.h>

#if DBL_MANT_DIG != 53
#error "this model needs 64-bit doubles"
#endif
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "fast math would change this model's answers: compile this file with -fno-fast-math"
#endif

#ifdef __GNUC__
#define HX_INFINITY __builtin_inf()
#else
#define HX_INFINITY (1e300 * 1e300)
#endif

/* Each step passes through a volatile, so that no compiler fuses two roundings into one. */"""

_DOT_PRODUCT = """\
for (int i = 0; i < {count}; i++) {{
    volatile double term = {weight} * row[i];
    {total} = {total} + term;
}}"""

_TREE_LOOP = """\
for (uint_least32_t tree = 0; tree < {trees}; tree++) {{
    uint_least32_t node = roots[tree];
    while (node < {splits}) {{
        double value = row[feature[node]];
        node = (value != value ? missing_left[node] : value <= threshold[node]) ? left[node] : right[node];
    }}
    total = total + leaves[node - {splits}];
}}"""


def render_c_files(model: Model, path: Path) -> dict[Path, bytes]:
    """Return the content of the source at `path`, and of the header next to it."""
    require(path.suffix.lower() != ".h", f"{str(path)!r} is the header's name: name the source, which ends in .c")
    header_path = path.with_suffix(".h")
    is_includable = bool(re.fullmatch(r"[\w .,+=@()-]+", header_path.name))
    require(is_includable, f"C cannot include {header_path.name!r}: choose a name of letters, digits, - and _")
    classifiers, prefix = build_exported_classifiers(model), get_symbol_prefix(path)
    banner = _format_comment(build_preamble(model))
    source = [banner, "", f'#include "{header_path.name}"', "", _PROLOGUE]
    source += [line for classifier in classifiers for line in _emit_definitions(classifier, prefix)]
    header = [banner, "", *_emit_header(classifiers, prefix)]
    return {path: "\n".join([*source, ""]).encode(), header_path: "\n".join([*header, ""]).encode()}


def _emit_header(classifiers: list[ExportedClassifier], prefix: str) -> Iterator[str]:
    # One namespace for all kinds: feature `b_c` of kind `a` would collide with feature `c` of kind `a_b`.
    names = [f"{classifier.identifier}_width" for classifier in classifiers]
    names += [f"{classifier.identifier}_{feature}" for classifier in classifiers for feature in classifier.features]
    constants = iter(f"{prefix}_{name}".upper() for name in create_identifiers(names))
    width_names = [next(constants) for _ in classifiers]
    guard = f"HX_{prefix}_included"  # Mixed case, so that it collides with no other identifier.
    yield f"#ifndef {guard}\n#define {guard}\n"
    yield '#ifdef __cplusplus\nextern "C" {\n#endif\n'
    yield "/* A row holds WIDTH doubles, at the indexes below. NaN means missing. An answer is 1 for yes. */"
    for classifier, width in zip(classifiers, width_names, strict=True):
        name = f"{prefix}_{classifier.identifier}"
        yield "\n" + _format_comment([f"kind {quote_name(classifier.kind)}", *classifier.usage_notes])
        yield "enum {"
        for index, feature in enumerate(classifier.features):
            yield f"    {next(constants)} = {index}, /* {quote_name(feature)} */"
        yield f"    {width} = {len(classifier.features)}\n}};"
        yield f"extern const char *const {name}_features[{width} + 1]; /* UTF-8 names, then a null pointer. */"
        yield f"int {name}_answer(const double *row);"
        if classifier.gain_predictor:
            yield f"double {name}_gain(const double *row);"
    yield "\n#ifdef __cplusplus\n}\n#endif\n\n#endif"


def _emit_definitions(classifier: ExportedClassifier, prefix: str) -> Iterator[str]:
    name = f"{prefix}_{classifier.identifier}"
    yield f"\nconst char *const {name}_features[] = {{"
    yield from (f"    {_format_string(feature)}," for feature in classifier.features)
    yield "    0\n};"
    answer = ["(void)row;", f"return {int(classifier.constant)};"]
    if classifier.sum_predictor:
        yield _format_function(f"static double {name}_total", _emit_sum(classifier.sum_predictor))
        cutoff = _format_number(classifier.cutoff)
        answer = [f"static const double cutoff = {cutoff};", f"return {name}_total(row) > cutoff;"]
    yield _format_function(f"int {name}_answer", answer)
    if classifier.gain_predictor:
        yield _format_function(f"double {name}_gain", _emit_sum(classifier.gain_predictor))


def _emit_sum(predictor: Predictor) -> Iterator[str]:
    """Yield the C statements that are equivalent to `predictor.predict_row`, with the same order of operations."""
    trees = predictor.trees
    yield f"volatile double total = {_format_number(predictor.bias)};"
    if predictor.weights or trees.feature:
        yield from _emit_preprocessing(predictor)
        for index, layer in enumerate(predictor.layers):
            yield from _emit_layer(f"layer{index}", layer)
    else:
        yield "(void)row;"
    if predictor.weights:
        yield _format_array("double", "weights", predictor.weights)
        yield _DOT_PRODUCT.format(count=len(predictor.weights), weight="weights[i]", total="total")
    if trees.roots and trees.feature:
        yield from (_format_array(_C_TYPES[array.typecode], name, array) for name, array in trees.columns.items())
        yield _TREE_LOOP.format(trees=len(trees.roots), splits=len(trees.feature))
    else:  # C has no empty arrays.
        yield from (f"total = total + {_format_number(trees.leaves[root])};" for root in trees.roots)
    yield "return total;"


def _emit_preprocessing(predictor: Predictor) -> Iterator[str]:
    """Yield statements that point `row` to a copy that is selected, scaled and imputed."""
    inputs = predictor.inputs
    if not (predictor.replace_nan_with_zero or predictor.scaling or inputs):
        return
    if inputs:
        yield _format_array(_C_TYPES["I"], "source", (item.feature for item in inputs))
        yield _format_array(_C_TYPES["B"], "is_indicator", (int(item.is_indicator) for item in inputs))
        yield _format_array(_C_TYPES["B"], "is_imputed", (int(item.fill_value is not None) for item in inputs))
        yield _format_array("double", "fill_value", (item.fill_value or 0.0 for item in inputs))
    for step, (_, operands) in enumerate(predictor.scaling):
        yield _format_array("double", f"step{step}", operands)
    yield f"double prepared[{predictor.input_count}];"
    yield f"for (int i = 0; i < {predictor.input_count}; i++) {{"
    feature = "row[source[i]]" if inputs else "row[i]"
    nan_guard = f"{feature} != {feature} ? 0 : " if predictor.replace_nan_with_zero else ""
    yield f"    volatile double value = {nan_guard}{feature};"
    if inputs:
        yield "    if (is_indicator[i]) value = value != value;"
    for step, (operation, _) in enumerate(predictor.scaling):
        yield f"    value = value {_OPERATORS[operation]} step{step}[i];"
    if inputs:
        yield "    if (is_imputed[i] && value != value) value = fill_value[i];"
    yield "    prepared[i] = value;\n}\nrow = prepared;"


def _emit_layer(name: str, layer: Layer) -> Iterator[str]:
    """Yield statements that point `row` to the output of `layer`."""
    weight = f"{name}_weights[unit * {layer.input_count} + i]"
    body = [f"volatile double sum = {name}_biases[unit];"]
    body += [_DOT_PRODUCT.format(count=layer.input_count, weight=weight, total="sum")]

    def emit_operation(operation: str, left: str | float, right: str | float) -> str:
        result = f"t{len(body)}"
        if operation in COMPARISONS:
            body.append(f"volatile double {result} = {right} {COMPARISONS[operation]} {left} ? {right} : {left};")
        else:
            body.append(f"volatile double {result} = {left} {_OPERATORS[operation]} {right};")
        return result

    output = ACTIVATIONS[layer.activation](emit_operation, "sum")
    yield _format_array("double", f"{name}_weights", layer.weights)
    yield _format_array("double", f"{name}_biases", layer.biases)
    yield f"double {name}[{len(layer.biases)}]; /* Activation: {layer.activation} */"
    yield f"for (uint_least32_t unit = 0; unit < {len(layer.biases)}; unit++) {{"
    yield textwrap.indent("\n".join([*body, f"{name}[unit] = {output};"]), "    ")
    yield f"}}\nrow = {name};"


def _format_function(declarator: str, statements: Iterable[str]) -> str:
    body = textwrap.indent("\n".join(statements), "    ")
    return f"\n{declarator}(const double *row) {{\n{body}\n}}"


def _format_array(element_type: str, name: str, values: Iterable[float]) -> str:
    lines = textwrap.wrap(", ".join(map(_format_number, values)), 112, break_on_hyphens=False)
    return "\n    ".join([f"static const {element_type} {name}[] = {{", *lines]) + "\n};"


def _format_number(value: float) -> str:
    return str(value).replace("inf", "HX_INFINITY")


def _format_string(text: str) -> str:
    escaped = re.sub(rb"[^\w .=+-]", lambda match: b"\\%03o" % ord(match[0]), text.encode(errors="surrogatepass"))
    return f'"{escaped.decode()}"'


def _format_comment(lines: list[str]) -> str:
    return "/* " + "\n   ".join(lines) + " */"
