"""The description of each built-in feature."""

from functools import cache

# The description of each prefix of a feature name.
_SCOPES = {
    "shared": "the shared code",
    "callee": "the called function, simplified",
    "caller": "the calling function, before anything is inlined into it",
    "function": "the function",
    "loop": "the loop",
    "invariant": "the loop's invariant code",
    "arm": "the conditional block",
}
# The description of each suffix that `count_opcodes` produces.
_COUNTS = {
    "instructions": "Instructions",
    "weight": "Estimated machine instructions",
    "calls": "Calls, other than to intrinsics,",
    "invokes": "Calls that can unwind to a handler",
    "loads": "Loads",
    "stores": "Stores",
    "addresses": "Address computations",
    "compares": "Comparisons",
    "branches": "Branches",
    "switches": "Switches",
    "phis": "Phis and selects",
    "allocas": "Stack slots",
    "arithmetic": "Integer operations",
    "float_arithmetic": "Floating-point operations",
}
# The description of each suffix that `count_slow_operations` produces.
_SLOW_OPERATIONS = {
    "multiplies": "Multiplications",
    "divides": "Divisions and remainders",
    "bit_operations": "Shifts, rotations and bitwise operations",
    "wide_operations": "Integer results of more than 32 bits",
    "memory_intrinsics": "Calls to `memcpy`, `memmove` and `memset`",
}
_FUNCTION_FEATURES = {
    "blocks": "Basic blocks in {}",
    "parameters": "Parameters of {}",
    "is_local": "Whether {} has local linkage",
    "is_discardable": "Whether {} is deleted once it is unused",
    "uses": "Calls to, and other uses of, {}",
}
_OTHER_FEATURES = {
    "is_force": "1 for forcing inlining, 0 for forbidding it",
    "calls": "Calls that the site covers",
    "frees_callee": "Whether inlining the site's calls makes the callee dead",
    "growth": "Estimated machine instructions that inlining the site's calls adds",
    "folded_growth": "The growth, minus the instructions that fold or become unreachable",
    "expected_saving": "The saving from accepting the site, if the folded growth is exact",
    "growth_per_call": "The growth, for each of the site's calls",
    "other_calls": "Calls to, and other uses of, the callee that the site does not cover",
    "callee_net_weight": "Estimated machine instructions in the callee, minus those that pass its arguments",
    "callee_share": "The callee's weight, as a multiple of the caller's",
    "callee_loops": "Loops in the callee",
    "callee_stack_bytes": "Bytes in the callee's stack slots",
    "callee_returns_value": "Whether the callee returns a value",
    "callee_unused_parameters": "Parameters that the callee ignores",
    "callee_other_uses": "Uses of the callee's address",
    "callee_callers": "Functions that call the callee",
    "callee_inlinehint": "Whether the callee was declared `inline`",
    "callee_nounwind": "Whether the callee never throws",
    "callee_noreturn": "Whether the callee never returns",
    "constant_arguments": "Arguments that are constants",
    "stack_arguments": "Arguments that point to a stack slot of the caller",
    "stack_argument_uses": "Uses in the callee of the arguments that point to the caller's stack",
    "forwarded_arguments": "Arguments that are the caller's own parameters",
    "folded_instructions": "Instructions that fold, given the constant arguments or full unrolling",
    "folded_percent": "The folded instructions, as a percentage of the callee or of all the copies of the loop's body",
    "folded_branches": "Branches that become constant, given the constant arguments or once the loop is fully unrolled",
    "folded_loads": "Loads from constant tables, given the constant arguments or once the loop is fully unrolled",
    "unreached_instructions": "Instructions in the blocks that the folded branches make unreachable",
    "counted_loops": "Loops in the callee whose trip count the constant arguments make a constant",
    "result_uses": "Uses of the call's result",
    "result_is_tested": "Whether the result feeds a comparison or a branch",
    "is_invoke": "Whether the call has an exception handler",
    "is_tail_call": "Whether a return follows the call",
    "ends_in_unreachable": "Whether the call lies on a path that never returns",
    "loop_blocks": "Basic blocks in the loop",
    "loop_depth": "1 for an outermost loop, 2 for one inside it, and so on",
    "loop_inner_loops": "Loops inside the loop",
    "loop_exits": "Blocks that leave the loop",
    "loop_carried_values": "Loop-carried values",
    "loop_counters": "Induction variables with a constant step",
    "loop_trip_count": "The maximum trip count, if it is a constant up to 256; else missing",
    "loop_longest_chain": "Instructions on the longest loop-carried dependence chain",
    "loop_chained_loads": "Loads on loop-carried dependence chains, as in a linked list traversal",
    "loop_has_computable_trips": "Whether the trip count is known on entry: the only exit tests an induction variable",
    "loop_looks_vectorisable": "Whether an innermost, countable loop has only strided accesses and reductions",
    "loop_inner_branches": "Conditional branches and switches that stay inside the loop",
    "function_loops": "Loops in the function",
    "function_instructions_in_loops": "Instructions inside the function's loops",
    "function_calls_in_loops": "Calls inside the function's loops",
    "function_values_across_blocks": "Values used outside the block that computes them",
    "live_in": "Values from outside that the loop uses",
    "hoisted_values": "Hoisted results that the remaining code would still use",
    "constant_offsets": "Invariant addresses at a constant offset, which fold into loads and stores",
    "invariants_in_header": "Invariant instructions that run in every iteration",
    "hoisted_instructions": "Instructions that speculation would hoist",
    "hoisted_cost": "The cost of the instructions that speculation would hoist",
    "hoisted_addresses": "Address computations that speculation would hoist",
    "left_behind": "Instructions that would stay in the conditional block, including its terminator",
    "is_diamond": "1 for a diamond with an empty side, 0 for a triangle",
    "join_phis": "Phis in the branch's join block",
    "join_predecessors": "Edges into the branch's join block",
    "header_instructions": "Instructions in the loop's header, other than phis",
    "header_live_out_values": "Phis in the loop's header that are used after the loop",
    "latch_instructions": "Instructions in the loop's latch",
    "latch_predecessors": "Branches to the loop's latch",
    "loop_tables": "Operands that the rolled loop would load from constant tables",
    "table_bytes": "Size of the constant table",
    "table_narrowed_bytes": "Size of the constant table after a yes",
    "table_fields": "Fields of the table's records that are loaded",
    "table_loads": "Loads from the table",
    "table_decoding_operations": "Estimated instructions that a yes adds to the loads from the table",
    "table_functions": "Functions that use the table's address",
    "estimated_saving": "The cost model's estimate of the saving from a yes",
    "estimated_size": "The cost model's estimate of the current size of all members",
    "estimated_share": "The estimated saving, as a fraction of the estimated size",
    "sides": "Members: the functions, arms or regions that would share the code",
    "side_functions": "Functions that contain the members",
    "local_functions": "Functions that contain a member and have local linkage",
    "discardable_functions": "Functions that contain a member and are deleted once unused",
    "mean_function_instructions": "Instructions in a function that contains a member, on average",
    "mean_function_calls": "Calls in a function that contains a member, on average",
    "unshared_steps": "Instructions that only one member has",
    "parameters": "Values that each member passes to the shared code",
    "constant_parameters": "Constants that a member passes to the shared code, on average",
    "selects": "Operands that the shared code must select by member",
    "partings": "Points at which the shared code must branch by member",
    "results": "Values that the shared code returns",
    "exits": "Exits from an outlined region",
    "thunks": "Merged functions that must stay, as thunks",
    "member_uses": "Calls to, and other uses of, the merged functions",
    "is_early": "Whether the functions merge before the inliner",
    "far_accesses": "Loads and stores whose offsets an interior pointer would shorten",
    "other_field_uses": "Other uses of the addresses that the interior pointer would reach",
    "other_pointer_uses": "Uses of the original pointer, other than for those addresses",
    "replaces_pointer": "Whether the interior pointer takes the original's register",
    "pinned_forwarding_calls": "Calls that pass the parameter on as a pinned parameter",
    "pinned_other_calls": "Calls that pass another value as a pinned parameter",
    "pinned_forwarding_callers": "Calls to the function that pass the caller's pinned parameter",
    "pinned_other_callers": "Calls to the function that pass another value than the caller's pinned parameter",
    "is_file_wide": "Whether the decision applies to every function in the file",
    "is_full": "Whether the option is full unrolling",
    "is_never": "Whether the option disables unrolling",
    "copies": "Copies of the body after unrolling",
    "unrolled_instructions": "Instructions in all the copies; for unrolling fully, minus those that fold",
    "indexes_into_stack": "Addresses within a stack slot, which unrolling may turn into registers",
    "indexes_into_globals": "Addresses within a global, whose loads may fold",
}
PROFILE_FEATURES = {
    "profile_count": "Executions of the site's hottest block or call. Like each `profile_` feature, it needs a profile",
    "profile_entry_count": "Calls to the site's function",
    "profile_relative_count": "log2 of `profile_count`, relative to the program's average counter",
    "profile_percentile": "The least percentage of all counts that includes `profile_count`, hottest first; else 100",
    "profile_work_share": "log2 of the site's executed instructions, relative to the sum of the program's counters",
    "profile_size_share": "log2 of the site's instructions, relative to the number of the program's counters",
    "profile_density": "`profile_work_share` minus `profile_size_share`",
    "profile_coverage": "The share of the site's instructions that ever ran",
    "profile_trip_count": "log2 of the loop's average iterations",
    "current_goal": "Under a profile, the goal of the site's function: 0 for speed, 1 for size, 2 for minimum size",
    "count_per_growth": "`profile_relative_count` minus log2 of the instructions that the option adds",
    "signed_count_per_growth": "`profile_density` minus log2 of `folded_growth` per call, signed; 0 without growth",
    "signed_shrinks": "Under a profile, whether inlining is estimated to add no instruction, signed",
    **{
        f"{goal}_change{suffix}": f"1 if the function gets the goal `{goal}`, -1 if it loses it, else 0{factor}"
        for goal in ("minimum", "speed")
        for suffix, factor in (
            ("", ""),
            ("_density", "; times `profile_density`"),
            ("_loop_share", "; times the share of its instructions in loops"),
        )
    },
    "is_after_inlining": "Whether the goal is chosen after the inliner",
}
_SPEED_FEATURES = {
    "loop_constant_trip_count": "The maximum trip count, if it is a constant of any size; else missing",
    "loop_pressure": "The most integer registers that are live at once in the loop",
    "loop_float_pressure": "The most floating-point registers that are live at once in the loop",
    "loop_live_through": "Integer registers that are live throughout the loop",
    "loop_live_across_calls": "The most integer registers that are live across a call in the loop",
    "loop_executed_instructions": "Estimated instructions executed per iteration, with those of inner loops",
    "block_frequency": "log2 of the site's estimated executions per call of its function",
    "entry_frequency": "log2 of the function's estimated calls, if each entry point of the module is called once",
    "site_frequency": "log2 of the site's estimated executions, if each entry point of the module is called once",
    "relative_frequency": "log2 of the site's estimated executions, relative to the module's average instruction",
    "function_share": "log2 of the function's estimated share of the module's executed instructions",
    "block_loop_depth": "Loops around the site in its function",
    "total_loop_depth": "The most loops around the site, with those around the calls that lead to it",
    "is_address_taken": "Whether the site's function is used other than by direct calls",
    "chain_position": "The number of options that precede this one in its chain",
    "is_late": "Whether the site is at the late unroller, after all inlining",
    "is_peel": "Whether the option copies the first iteration in front of the loop",
    "keeps_exits": "Whether every copy keeps its exit test, so that no remainder loop is needed",
    "needs_remainder": "Whether the option adds a remainder loop, for a trip count that is known only at run time",
    "callee_executed_instructions": "log2 of the instructions that one call is estimated to execute in the callee",
    "callee_frequency": "log2 of the callee's estimated calls, if each entry point of the module is called once",
    "callee_pressure": "The most integer registers that are live at once in the callee",
    "callee_entry_instructions": "Instructions in the callee's first block",
    "live_across_call": "Integer registers of the caller that are live across the call",
    "signed_growth": "log2 of `folded_growth`; like each `signed_` feature, negated for forbidding",
    "signed_calls": "log2 of `calls`, signed",
    "signed_frequency": "`relative_frequency` within -8 and 4, signed",
    "signed_callee_time": "`callee_executed_instructions`, signed",
    "signed_is_leaf": "Whether the callee makes no calls, signed",
    "signed_has_loops": "Whether the callee has a loop, signed",
    "max_site_frequency": "The highest `site_frequency` among the site's calls",
    "frequency_per_growth": "log2 of the calls' estimated executions for each machine instruction that inlining adds",
    "sunk_values": "Hoisted values that the site would sink",
    "sunk_cost": "Instructions that recompute one sunk value, on average",
    "sunk_copies": "Blocks in which a sunk value would be recomputed, on average",
    "sunk_field_addresses": "The share of the sunk values that are a pointer plus a constant",
    "sunk_stack_inputs": "Stack slots from which the sunk values are computed",
    "call_use_share": "The share of the sunk values' uses that are in calls",
    "phi_use_share": "The share of the sunk values' uses that are in phis",
    "outside_use_share": "The share of the sunk values' uses that are outside the loop",
    "use_loop_depth": "Inner loops around the deepest use of a sunk value",
    "uses_per_definition": "log2 of the estimated executions of the copies for each execution of the original",
    "uses_per_iteration": "log2 of the estimated executions of a sunk value's copies in one iteration of the loop",
    "freed_registers": "Registers of the sunk values, minus those of the inputs that would become live in the loop",
    "extended_inputs": "Inputs of the sunk values that would become live in the loop",
    "hotter_than_value": "Values that enter the loop and that it uses more often than the least used sunk value",
    "hotter_than_input": "Values that enter the loop and that it uses more often than the least used input",
    "spill_rank_margin": "`hotter_than_value` minus `hotter_than_input`: positive if the values would be spilled first",
    "use_pressure": "The most integer registers that are live at once in a block that uses a sunk value",
    "calls_per_iteration": "log2 of the calls that one iteration of the loop is estimated to make",
}


@cache
def describe_speed_features() -> dict[str, str]:
    """Describe the features that a site has only where `DecisionContext.needs_speed_features`."""
    return _SPEED_FEATURES | {
        f"{prefix}_{name}": f"{text} in {_SCOPES[prefix]}"
        for prefix in ("callee", "function", "loop")
        for name, text in _SLOW_OPERATIONS.items()
    }


@cache
def describe_features() -> dict[str, str]:
    """Describe the built-in features.

    Returns
    -------
    dict of str to str
        The description of each feature, by name. It omits the one-hot `option_*` columns, which identify the
        alternative of a row.
    """
    descriptions = {
        f"{prefix}_{name}": f"{text} in {scope}" for prefix, scope in _SCOPES.items() for name, text in _COUNTS.items()
    }
    for prefix in ("callee", "caller", "function"):
        descriptions |= {f"{prefix}_{name}": text.format(f"the {prefix}") for name, text in _FUNCTION_FEATURES.items()}
    return descriptions | _OTHER_FEATURES | PROFILE_FEATURES | describe_speed_features()
