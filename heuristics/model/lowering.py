"""Lowers predictors to LLVM IR and to machine code, through llvmlite."""

import struct
from array import array
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
lazy from llvmlite import binding  # It loads a separate copy of LLVM, which writing IR does not need.

from heuristics.model.inputs import PredictorInput
from heuristics.model.layers import ACTIVATIONS, COMPARISONS, Layer
from heuristics.model.predictor import Predictor, TreeEnsemble

DOUBLE, INT32, INT8 = ir.DoubleType(), ir.IntType(32), ir.IntType(8)
_ELEMENT_TYPES = {"d": DOUBLE, "I": INT32, "B": INT8}


def emit_object(predictors: Mapping[str, Predictor]) -> bytes:
    """Compile `predictors`, by symbol name, for any CPU of the host architecture, since machines can share a cache."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    module = ir.Module("model")
    module.triple = binding.get_process_triple()
    for name, predictor in predictors.items():
        lower_predictor(module, name, predictor)
    parsed_module = binding.parse_assembly(str(module))
    parsed_module.verify()
    machine = binding.Target.from_triple(module.triple).create_target_machine(opt=1, reloc="pic", codemodel="small")
    return bytes(machine.emit_object(parsed_module))


def define_row_function(module: ir.Module, name: str, return_type: ir.Type) -> ir.IRBuilder:
    """Add `return_type name(const double *row)` to `module`, and return a builder for its entry block."""
    function = ir.Function(module, ir.FunctionType(return_type, [DOUBLE.as_pointer()]), name)
    function.attributes.add("nounwind")
    return ir.IRBuilder(function.append_basic_block("entry"))


def lower_predictor(module: ir.Module, name: str, predictor: Predictor) -> ir.Function:
    """Define the function `name` in `module`, equivalent to `predictor.predict_row`. `predictor` must be validated."""
    builder = define_row_function(module, name, DOUBLE)
    row = builder.function.args[0]
    if predictor.replace_nan_with_zero or predictor.scaling or predictor.inputs:
        row = _emit_preprocessing(builder, predictor, row)
    unit_buffers = [builder.alloca(DOUBLE, len(layer.biases), "units") for layer in predictor.layers]
    for index, (layer, output) in enumerate(zip(predictor.layers, unit_buffers, strict=True)):
        _emit_layer(builder, f"layer{index}", layer, row, output)
        row = output
    total = DOUBLE(predictor.bias)
    for index, weight in enumerate(predictor.weights):
        total = builder.fadd(total, builder.fmul(DOUBLE(weight), _load_element(builder, row, INT32(index))))
    if predictor.trees.roots:
        total = _emit_tree_sum(builder, predictor.trees, row, total)
    if predictor.logistic:
        exp = module.declare_intrinsic("llvm.exp", [DOUBLE])
        total = builder.fdiv(DOUBLE(1), builder.fadd(DOUBLE(1), builder.call(exp, [builder.fneg(total)])))
    builder.ret(total)
    return builder.function


def _emit_preprocessing(builder: ir.IRBuilder, predictor: Predictor, row: ir.Value) -> ir.Value:
    """Return a stack copy of `row`, selected, scaled and imputed."""
    output_row = builder.alloca(DOUBLE, predictor.input_count, "prepared")
    for index, item in enumerate(predictor.inputs or map(PredictorInput, range(predictor.width))):
        value = _load_element(builder, row, INT32(item.feature))
        if predictor.replace_nan_with_zero:
            value = builder.select(_emit_is_missing(builder, value), DOUBLE(0), value)
        if item.is_indicator:
            value = builder.uitofp(_emit_is_missing(builder, value), DOUBLE)
        for operation, operands in predictor.scaling:
            value = _emit_operation(builder, operation, value, operands[index])
        if item.fill_value is not None:
            value = builder.select(_emit_is_missing(builder, value), DOUBLE(item.fill_value), value)
        builder.store(value, builder.gep(output_row, [INT32(index)]))
    return output_row


def _emit_layer(builder: ir.IRBuilder, name: str, layer: Layer, row: ir.Value, output: ir.Value) -> None:
    """Emit two nested loops that store `layer.transform_row(row)` in `output`."""
    weights = _define_table(builder, f"{name}.weights", layer.weights)
    biases = _define_table(builder, f"{name}.biases", layer.biases)
    with _emit_loop(builder, len(layer.biases)) as unit:
        total = builder.gep(output, [unit])
        builder.store(_load_element(builder, biases, unit), total)
        unit_weights = builder.gep(weights, [builder.mul(unit, INT32(layer.input_count))])
        with _emit_loop(builder, layer.input_count) as index:
            term = builder.fmul(_load_element(builder, unit_weights, index), _load_element(builder, row, index))
            builder.store(builder.fadd(builder.load(total), term), total)
        builder.store(ACTIVATIONS[layer.activation](partial(_emit_operation, builder), builder.load(total)), total)


@contextmanager
def _emit_loop(builder: ir.IRBuilder, count: int) -> Iterator[ir.Value]:
    """Wrap the code that the `with` block emits in a loop, and yield its index. `count` must be positive."""
    entry, body, end = builder.block, builder.append_basic_block("loop"), builder.append_basic_block("end")
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(INT32)
    yield index
    next_index = builder.add(index, INT32(1))
    index.add_incoming(INT32(0), entry)
    index.add_incoming(next_index, builder.block)
    builder.cbranch(builder.icmp_unsigned("<", next_index, INT32(count)), body, end)
    builder.position_at_end(end)


def _emit_operation(builder: ir.IRBuilder, operation: str, *operands: ir.Value | float) -> ir.Value:
    left, right = (operand if isinstance(operand, ir.Value) else DOUBLE(operand) for operand in operands)
    if operation in COMPARISONS:  # Not llvm.maxnum, which some targets lower to a libm call.
        return builder.select(builder.fcmp_ordered(COMPARISONS[operation], right, left), right, left)
    return getattr(builder, f"f{operation}")(left, right)


def _emit_is_missing(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return builder.fcmp_unordered("uno", value, value)


def _emit_tree_sum(builder: ir.IRBuilder, trees: TreeEnsemble, row: ir.Value, initial_total: ir.Value) -> ir.Value:
    """Emit two nested loops over constant tables. A branch for every split would take LLVM seconds to compile."""
    tables = {name: _define_table(builder, name, column) for name, column in trees.columns.items()}
    split_count = INT32(len(trees.feature))
    entry = builder.block
    tree_loop, node_loop, split, leaf, end = map(builder.append_basic_block, ("tree", "node", "split", "leaf", "done"))
    builder.branch(tree_loop)

    builder.position_at_end(tree_loop)
    tree, total = builder.phi(INT32), builder.phi(DOUBLE)
    root = _load_element(builder, tables.pop("roots"), tree)
    builder.branch(node_loop)

    builder.position_at_end(node_loop)
    node = builder.phi(INT32)
    builder.cbranch(builder.icmp_unsigned("<", node, split_count), split, leaf)

    builder.position_at_end(split)
    fields = {name: _load_element(builder, table, node) for name, table in tables.items() if name != "leaves"}
    value = _load_element(builder, row, fields["feature"])
    is_missing = _emit_is_missing(builder, value)
    missing_goes_left = builder.icmp_unsigned("!=", fields["missing_left"], INT8(0))
    goes_left = builder.select(is_missing, missing_goes_left, builder.fcmp_ordered("<=", value, fields["threshold"]))
    node.add_incoming(root, tree_loop)
    node.add_incoming(builder.select(goes_left, fields["left"], fields["right"]), split)
    builder.branch(node_loop)

    builder.position_at_end(leaf)
    next_total = builder.fadd(total, _load_element(builder, tables["leaves"], builder.sub(node, split_count)))
    next_tree = builder.add(tree, INT32(1))
    for phi, initial_value, next_value in ((tree, INT32(0), next_tree), (total, initial_total, next_total)):
        phi.add_incoming(initial_value, entry)
        phi.add_incoming(next_value, leaf)
    builder.cbranch(builder.icmp_unsigned("<", next_tree, INT32(len(trees.roots))), tree_loop, end)

    builder.position_at_end(end)
    return next_total


def _define_table(builder: ir.IRBuilder, name: str, column: array[Any]) -> ir.Value:
    """Define `column` as a constant global array, and return a pointer to its first element."""
    element = _ELEMENT_TYPES[column.typecode]
    table = ir.GlobalVariable(builder.module, ir.ArrayType(element, len(column)), f"{builder.function.name}.{name}")
    table.linkage, table.global_constant = "private", True
    # Written as text: an llvmlite object for each element is too slow for a forest of a million nodes.
    values = (f"0x{struct.pack('>d', value).hex()}" for value in column) if element is DOUBLE else map(str, column)
    prefix = f"{element} "
    table.initializer = ir.FormattedConstant(table.value_type, f"[{', '.join(prefix + value for value in values)}]")
    return builder.gep(table, [INT32(0), INT32(0)])


def _load_element(builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value) -> ir.Value:
    return builder.load(builder.gep(pointer, [index]))
