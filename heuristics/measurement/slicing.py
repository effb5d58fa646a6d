"""Measures flips by compiling only the functions that they affect. Independent flips share a compile."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from heuristics.compiling.pipeline_runner import PipelineRunner
from heuristics.compiling.policy import Replay, toggled
from heuristics.compiling.recipe import Recipe
from heuristics.compiling.stages import Stage
from heuristics.execution.blob_store import Blob
from heuristics.llvm.binding.codegen import delete_bodies_except, measure_functions
from heuristics.llvm.binding.fingerprints import Fingerprinter, compute_fingerprints, get_inferred_attributes
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.pinned_parameters import pin_parameter
from heuristics.llvm.elf.atoms import ANONYMOUS_PREFIX, OUTLINED_PREFIX, Atom, Atoms
from heuristics.llvm.ir import Function, Global
from heuristics.measurement.compaction import discount_unwind_entries
from heuristics.measurement.full_compile import ESTIMATE_METHOD, Change, Flips, measure_by_full_compile
from heuristics.measurement.impact_analysis import ImpactAnalysis, SliceExtent, get_resume_stage
from heuristics.measurement.trial import Trial
from heuristics.support.graphs import find_reachable


class _SlicedMove(NamedTuple):
    position: int
    flips: Flips
    extent: SliceExtent


class _Batch(NamedTuple):
    moves: list[_SlicedMove]
    affected: set[str]
    materialized: set[str]


def measure_slices(recipe: Recipe, prepared: Blob, base: Trial, moves: Sequence[Flips]) -> list[Change]:
    """Measure each of `moves` against `base`. A move whose effects leave its slice gets a whole compile."""
    slicer = _Slicer(recipe, prepared, base)
    sliceable = [
        _SlicedMove(position, flips, slicer.impact.compute_extent(flips))
        for position, flips in enumerate(moves)
        if not slicer.impact.reaches_shared_code(flips)
    ]
    changes: dict[int, Change] = {}
    for stage in slicer.input_bitcodes:
        for batch in _partition_into_batches(move for move in sliceable if get_resume_stage(move.flips) == stage):
            changes |= slicer.measure_batch(batch, stage)
    return [
        changes.get(i) or measure_by_full_compile(recipe, prepared, base, [flips])[0] for i, flips in enumerate(moves)
    ]


def _partition_into_batches(moves: Iterable[_SlicedMove]) -> list[list[_SlicedMove]]:
    """Put each of `moves` in the first batch where no move affects a function that another materializes."""
    batches: list[_Batch] = []
    for move in moves:
        affected, materialized, _ = move.extent
        for batch in batches:
            if affected.isdisjoint(batch.materialized) and materialized.isdisjoint(batch.affected):
                break
        else:
            batches.append(batch := _Batch([], set(), set()))
        batch.moves.append(move)
        batch.affected.update(affected)
        batch.materialized.update(materialized)
    return [batch.moves for batch in batches]


def _get_definitions(module: Module, names: Iterable[str]) -> list[Function]:
    return [function for function in map(module.get_function, names) if function and function.is_defined]


class _Slicer:
    def __init__(self, recipe: Recipe, prepared: Blob, base: Trial) -> None:
        assert base.snapshot
        self.recipe, self.base, self.snapshot = recipe, base, base.snapshot
        self.input_bitcodes = {
            Stage.SIMPLIFY: bytes(self.snapshot.pre_inline_bitcode) or bytes(prepared),
            Stage.LATE: bytes(self.snapshot.post_inline_bitcode),
            Stage.FINISH: bytes(self.snapshot.post_sharing_bitcode),
        }
        self.impact = ImpactAnalysis(self.snapshot, base.atoms, base.linkonce_names)
        self.code_cache: dict[tuple[str, str], Atoms] = {}
        """The atoms of each function that was already compiled, keyed by its name and fingerprint."""
        self.final_users_by_name: dict[str, list[str]] = defaultdict(list)
        for user, atom in base.atoms.items():
            for name in atom.references:
                self.final_users_by_name[name].append(user)

    def measure_batch(self, batch: list[_SlicedMove], stage: Stage) -> dict[int, Change]:
        """Compile `batch` from `stage` on. Return each move's change by position, unless it leaves the slice."""
        materialized = {name for move in batch for name in move.extent.materialized_functions}
        policy = Replay(toggled(self.base.yeses, (flip.site for move in batch for flip in move.flips)))
        with Module(self.recipe.setup, self.input_bitcodes[stage], lazily=True) as module:
            present_names = materialized.union(*(move.extent.context_functions for move in batch))
            functions = _get_definitions(module, sorted(present_names))
            module.materialize_functions(functions)
            delete_bodies_except(module, {function.ref for function in functions})
            runner = PipelineRunner(module, self.recipe, policy, self.base.restrictions)
            if stage != Stage.SIMPLIFY:
                changed_by_move = {move.position: set(move.extent.affected_functions) for move in batch}
                atoms = self._generate_code(runner, present_names, stage)
            else:
                base_module = module.load_into_context(self.input_bitcodes[Stage.LATE], lazily=True)
                self._run_inliner(runner, functions, materialized, base_module)
                contained = [move for move in batch if not self._may_change_callers(module, move.extent, base_module)]
                if len(contained) < len(batch):  # The new attributes may have changed other moves' functions too.
                    return self.measure_batch(contained, stage) if contained else {}
                changed_by_move, fingerprints = self._find_changed_functions(module, batch)
                atoms = self._generate_cached_code(runner, set().union(*changed_by_move.values()), fingerprints)
        return {move.position: self._build_change(changed_by_move[move.position], move.extent, atoms) for move in batch}

    def _may_change_callers(self, module: Module, extent: SliceExtent, base_module: int) -> bool:
        """Return whether a function called from outside `extent` has other attributes than in `base_module`."""
        for name in extent.affected_functions:
            old_function, new_function = module.get_function(name, base_module), module.get_function(name)
            if not old_function or not new_function or self.impact.get_users(name) <= extent.affected_functions:
                continue
            if get_inferred_attributes(old_function) != get_inferred_attributes(new_function):
                return True
        return False

    def _run_inliner(
        self, runner: PipelineRunner, functions: list[Function], materialized: set[str], base_module: int
    ) -> None:
        """Simplify and clean up as if the whole file were present. `base_module` is the base module after inlining."""
        module, present_names = runner.module, {function.name for function in functions}
        context_functions = [function for function in functions if function.name not in materialized]
        for function in (*module.get_used_declarations(), *context_functions):
            if inferred := module.get_function(function.name, base_module):
                function.copy_attributes(inferred)
        for function in context_functions:
            function.set_attribute("optnone")
            function.set_attribute("noinline")
        for value in (*functions, *filter(None, map(module.get_variable, self.snapshot.writable_internal_globals))):
            if not present_names.issuperset(self.impact.get_users(value.name)):
                value.externalize()
        runner.run_stage(Stage.SIMPLIFY)
        remaining = [function for function in module.get_defined_functions() if function.name in materialized]
        if context_functions:
            delete_bodies_except(module, {function.ref for function in remaining})
        for function in remaining:
            if not materialized.issuperset(self.final_users_by_name[function.name]):
                function.externalize()
            elif function.name in self.snapshot.local_functions:
                function.linkage = "internal"
        for variable in filter(None, map(module.get_variable, self.snapshot.writable_internal_globals)):
            if not materialized.issuperset(self.snapshot.referrers[variable.name]):
                variable.externalize()
        runner.run_stage(Stage.CLEANUP)

    def _find_changed_functions(
        self, module: Module, batch: list[_SlicedMove]
    ) -> tuple[dict[int, set[str]], dict[str, str]]:
        """Return the functions that each move changes or makes live, and the fingerprints that may key the cache."""
        old_hashes, hasher = self.snapshot.post_inline_fingerprints, Fingerprinter(module)
        functions = {function.name: function for function in module.get_defined_functions()}
        revived = {
            name: {Global(ref).name for ref in functions[name].referrer_refs} for name in functions.keys() - old_hashes
        }
        changed_by_move: dict[int, set[str]] = {}
        new_hashes: dict[str, str] = {}
        for move in batch:
            comparable = move.extent.affected_functions & functions.keys() & old_hashes.keys()
            new_hashes |= {name: hasher.compute(functions[name]) for name in comparable}
            changed = changed_by_move[move.position] = {
                name for name in comparable if new_hashes[name] != old_hashes[name]
            }
            changed.update(name for flip in move.flips if flip.is_after_inlining for name in flip.touched_functions)
            while callees := {name for name, users in revived.items() if name not in changed and users & changed}:
                changed |= callees
            new_hashes |= {name: hasher.compute(functions[name]) for name in revived.keys() & changed}
        has_late_flip = any(flip.is_after_inlining for move in batch for flip in move.flips)
        return changed_by_move, {} if has_late_flip else new_hashes

    def _generate_cached_code(self, runner: PipelineRunner, names: set[str], fingerprints: dict[str, str]) -> Atoms:
        """Generate code for `names`, but reuse it where an earlier flip gave a function the same fingerprint."""
        keys = {name: (name, fingerprints[name]) for name in names & fingerprints.keys()}
        cached_atoms = {name: self.code_cache[key] for name, key in keys.items() if key in self.code_cache}
        atoms = self._generate_code(runner, names - cached_atoms.keys(), Stage.SIMPLIFY)

        def get_data_references(name: str) -> set[str]:
            return (atoms.keys() & atoms[name].references) - self.snapshot.function_names

        for name in keys.keys() & atoms.keys():
            self.code_cache[keys[name]] = {part: atoms[part] for part in find_reachable([name], get_data_references)}
        return {name: atom for group in (*cached_atoms.values(), atoms) for name, atom in group.items()}

    def _generate_code(self, runner: PipelineRunner, names: Collection[str], resume_stage: Stage) -> Atoms:
        """Run the stages that remain after inlining on the functions `names`, and return their atoms."""
        module, conventions = runner.module, self.snapshot.calling_conventions
        if not (functions := _get_definitions(module, names)):
            return {}
        delete_bodies_except(module, {function.ref for function in functions})
        local_names = self.snapshot.local_functions | self.snapshot.writable_internal_globals
        if resume_stage > Stage.LATE:
            local_names = local_names.union(conventions)
        else:
            for function in functions:
                function.externalize()
            runner.run_stage(Stage.LATE)
        for value in (
            *module.get_defined_functions(),
            *module.get_used_declarations(),
            *module.get_defined_variables(),
        ):
            if value.name in local_names:
                value.linkage = "internal"
            elif value.linkage == "weak_odr" and value.name in self.base.linkonce_names:
                value.linkage = "linkonce_odr"
        for declaration in module.get_used_declarations():
            if declaration.name in conventions:
                declaration.set_calling_convention(conventions[declaration.name])
            if declaration.name in self.snapshot.pinned_indexes:
                pin_parameter(declaration, self.snapshot.pinned_indexes[declaration.name])
        runner.run(first=max(resume_stage, Stage.SHARE))
        functions = module.get_defined_functions()
        local_names |= {function.name for function in functions if function.is_local}
        if resume_stage != Stage.SIMPLIFY:  # No fingerprints have been compared yet.
            old_hashes, new_hashes = self.snapshot.final_fingerprints, compute_fingerprints(module)
            changed_refs = {
                function.ref for function in functions if new_hashes[function.name] != old_hashes.get(function.name)
            }
            if not changed_refs:
                return {}
            delete_bodies_except(module, changed_refs)
        atoms = measure_functions(
            module, self.snapshot.back_end_options, local_names, with_contents=self.recipe.reads_contents
        )
        return discount_unwind_entries(atoms, self.base.yeses)

    def _build_change(self, changed: set[str], extent: SliceExtent, atoms: Atoms) -> Change:
        """Collect the `atoms` that belong to the `changed` functions and differ from those of the base trial."""
        differences: dict[str, Atom | None] = {}
        worklist, visited = sorted(changed), set()
        while worklist:
            name = worklist.pop()
            is_private = name.startswith(ANONYMOUS_PREFIX) and changed.issuperset(self.final_users_by_name[name])
            if name not in visited and name in atoms and (name in changed or is_private or name not in self.base.atoms):
                visited.add(name)
                worklist += atoms[name].references
                if (atom := self._estimate_outlined_atom(name, atoms[name])) != self.base.atoms.get(name):
                    differences[name] = atom
        return Change(
            differences,
            extent.affected_functions,
            ESTIMATE_METHOD if differences and self.snapshot.uses_machine_outliner else "slice",
        )

    def _estimate_outlined_atom(self, name: str, atom: Atom) -> Atom:
        """Adjust `atom`, assuming that the machine outliner saves as much as it did in the base trial."""
        outlined, unoutlined = self.base.atoms.get(name), self.snapshot.unoutlined_atoms.get(name)
        if not (outlined and unoutlined and unoutlined.code_bytes):
            return atom
        if atom[:2] == unoutlined[:2] and atom.references == unoutlined.references:
            return outlined
        saved_bytes = min(unoutlined.code_bytes - outlined.code_bytes, atom.code_bytes // 2)
        outlined_callees = (target for target in outlined.references if target.startswith(OUTLINED_PREFIX))
        references = tuple(sorted((*atom.references, *outlined_callees)))
        return atom._replace(
            code_bytes=atom.code_bytes - saved_bytes, total_bytes=atom.total_bytes - saved_bytes, references=references
        )
