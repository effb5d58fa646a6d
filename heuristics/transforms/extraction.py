"""Extract regions into a new function. Live-ins and varying constants become arguments, and live-outs results."""

import re
from collections.abc import Sequence

from heuristics.analysis.cache import cached_analysis
from heuristics.llvm.binding import debug_info, function_utils, rewriter
from heuristics.llvm.binding.builder import Builder, create_boolean
from heuristics.llvm.ir import Block, Function, Value
from heuristics.support.cache import compute_sha256
from heuristics.transforms.outlining.candidate import OutlineCandidate
from heuristics.transforms.outlining.regions import ExitEdge, Region
from heuristics.transforms.similarity.edge_counts import EdgeCounts
from heuristics.transforms.similarity.emitter import CLEANUP_PIPELINE, MergedCodeEmitter
from heuristics.transforms.similarity.instruction_sequence import Body
from heuristics.transforms.similarity.legality import Mobility
from heuristics.transforms.similarity.linearized_module import LinearizedModule, enable_link_time_deduplication
from heuristics.transforms.similarity.merge_plan import ExitTarget, get_operand_type
from heuristics.transforms.source_locations import attach_shared_subprogram

# The results of these intrinsics point into the stack frame, but LLVM's `tailcallelim` tracks only allocas.
_FRAME_INTRINSICS = r"llvm\.(frameaddress|addressofreturnaddress|sponentry|stackaddress|eh\.dwarf\.cfa|read_register)"


def extract(code: LinearizedModule, outlines: Sequence[OutlineCandidate]) -> None:
    """Replace the regions of each candidate by calls to a new function.

    Nothing is erased until every call is emitted, because a live-out of one region can be a live-in of another.

    Parameters
    ----------
    code : LinearizedModule
        The index of the module to rewrite. It is invalid afterwards.
    outlines : sequence of OutlineCandidate
        The candidates to apply. Their regions must not overlap.
    """
    callees = {outline: _emit_outlined_function(outline) for outline in outlines}
    regions = [region for outline in outlines for region in outline.regions]
    members = ((outline, member) for outline in outlines for member in range(len(outline.regions)))
    replacements = [pair for outline, member in members for pair in _emit_call(outline, member, *callees[outline])]
    for old, new in replacements:
        rewriter.replace_all_uses(old, new)
    for region in regions:
        _erase_region(region)
    for caller in dict.fromkeys(region.parent.function for region in regions):
        code.module.run_passes("unreachableblockelim,dce,tailcallelim", caller)
    for callee, _ in callees.values():
        code.module.run_passes(CLEANUP_PIPELINE, callee)
    enable_link_time_deduplication(code.module, [callees[outline][0] for outline in outlines if outline.is_cross_file])


def _emit_outlined_function(outline: OutlineCandidate) -> tuple[Function, EdgeCounts]:
    module, plan = outline.linearized_module.module, outline.plan
    live_outs = {offset: outline.regions[0].nodes[offset].instruction.type_ref for offset in outline.live_out_offsets}
    types = [*live_outs.values(), *[create_boolean(module.context, True).type_ref] * (outline.exits > 1)]
    callers = [body.function for body in outline.bodies]
    name = "outlined." + compute_sha256(f"{outline.function.name} {outline.name}".encode())[:12]
    callee = function_utils.create_function(module, name, [*map(get_operand_type, plan.parameters)], types, callers)
    locations = attach_shared_subprogram(callee, callers, is_cross_file=outline.is_cross_file)
    with Builder(callee) as builder:

        def emit_exit(exit: ExitTarget) -> None:
            values = [emitter.load_slot(*output) for output in live_outs.items()]
            builder.ret(values + [create_boolean(module.context, exit == ExitTarget(0))] * (outline.exits > 1))

        builder.position_at(builder.append_block())
        (emitter := MergedCodeEmitter(outline, builder, locations, emit_exit)).emit_body(callee.parameters, None)
    emitter.counts.annotate_function(callee)
    return callee, emitter.counts


def _emit_call(
    outline: OutlineCandidate, member: int, callee: Function, counts: EdgeCounts
) -> list[tuple[Value, Value]]:
    """Emit the call that replaces region `member`, and return each live-out with the result that replaces it."""
    region = outline.regions[member]
    entry_block, last_block = region.nodes[0].block, region.nodes[-1].block
    with Builder(region.parent.function) as builder:
        builder.position_at(next(node for node in region.nodes if not node.is_constant_gep).instruction)
        call = builder.call(callee, outline.plan.get_arguments(member))
        if _takes_frame_address(region.parent):  # A tail call would release the frame before the region has read it.
            rewriter.forbid_tail_call(call)
        if origin := next(
            (node for node in region.nodes if not node.is_constant_gep and node.instruction.location), None
        ):
            debug_info.set_inline_stack(call, debug_info.get_inline_stack(origin.instruction))
        results = builder.extract_results(call, len(outline.live_out_offsets) + (outline.exits > 1))
        if any(node.is_terminator for node in region.nodes):
            rewriter.detach_terminator(builder, entry_block)
            targets = [_split_exit_edge(builder, edge) if edge else last_block for edge in region.exit_edges]
            builder.position_at(entry_block)
            match targets:
                case []:
                    builder.unreachable()
                case [target]:
                    builder.branch(target)
                case _:
                    builder.cbranch(results[-1], *targets)
                    counts.annotate_exits(entry_block.terminator, member)
    outputs = zip(map(region.nodes.__getitem__, outline.live_out_offsets), results, strict=False)
    # An address that is live-out of another region is only a copy here, and its original may be outside this one.
    return [(node.instruction, result) for node, result in outputs if not node.is_constant_gep]


@cached_analysis
def _takes_frame_address(body: Body) -> bool:
    callees = (node.instruction.callee for node in body.nodes if node.mobility == Mobility.NOWHERE)
    return any(callee and re.match(_FRAME_INTRINSICS, callee.name) for callee in callees)


def _split_exit_edge(builder: Builder, edge: ExitEdge) -> Block:
    builder.position_at(block := builder.append_block())
    builder.branch(edge.target.block)
    for phi, operand in edge.incoming:
        rewriter.add_incoming(phi.instruction, operand.value, block)
    return block


def _erase_region(region: Region) -> None:
    """Erase the nodes of `region` from its first and last blocks. The blocks inside it are now unreachable."""
    retained_blocks = {region.nodes[0].block, *([] if region.nodes[-1].is_terminator else [region.nodes[-1].block])}
    dead_blocks = {node.block for node in region.nodes} - retained_blocks
    with Builder(region.parent.function) as builder:
        for address in region.parent.original_geps:
            if address.block in dead_blocks:
                rewriter.sink_to_users(builder, address.instruction)
    nodes = (node for node in region.nodes if not (node.is_constant_gep or node.is_terminator))
    rewriter.erase_instructions([node.instruction for node in nodes if node.block in retained_blocks])
