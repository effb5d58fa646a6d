"""Renders a model as target-independent LLVM IR, with the same functions as the C export."""

from pathlib import Path

from llvmlite import ir

from heuristics.model.exports.common import build_exported_classifiers, build_preamble
from heuristics.model.exports.identifiers import get_symbol_prefix, quote_name
from heuristics.model.lowering import DOUBLE, INT32, define_row_function, lower_predictor
from heuristics.model.model import Model


def render_llvm_ir(model: Model, path: Path) -> str:
    module = ir.Module(get_symbol_prefix(path))
    module.triple = ""
    comments = [*build_preamble(model), "A row is an array of doubles, in which NaN means missing."]
    for classifier in build_exported_classifiers(model):
        name = f"{module.name}_{classifier.identifier}"
        builder = define_row_function(module, f"{name}_answer", INT32)
        answer = INT32(int(classifier.constant))
        if classifier.sum_predictor:
            total_function = lower_predictor(module, f"{name}_total", classifier.sum_predictor)
            total_function.linkage = "internal"
            total = builder.call(total_function, builder.function.args)
            answer = builder.zext(builder.fcmp_ordered(">", total, DOUBLE(classifier.cutoff)), INT32)
        builder.ret(answer)
        heading = f"kind {quote_name(classifier.kind)}: @{name}_answer"
        if classifier.gain_predictor:
            heading += f", @{lower_predictor(module, f'{name}_gain', classifier.gain_predictor).name}"
        comments += ["", heading, *classifier.usage_notes]
        comments += [f"  row[{index}] {quote_name(feature)}" for index, feature in enumerate(classifier.features)]
    return "".join(f"; {line}".rstrip() + "\n" for line in comments) + f"\n{module}\n"
