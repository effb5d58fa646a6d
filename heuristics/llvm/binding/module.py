"""An LLVM module in a separate context: loading it, running passes on it, and serializing it.

LLVM can hang or abort on bad input, so a `Module` is created only in a worker or in the launcher's child process.
"""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from heuristics.errors import CompileError
from heuristics.llvm.binding.capi import api, collect_refs, take_buffer, take_message
from heuristics.llvm.binding.target_machine import get_target_machine
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.ir import Function, Global

_DiagnosticHandler = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_ERROR, _WARNING, _REMARK = 0, 1, 2  # LLVMDiagnosticSeverity
_RETURN_STATUS_ACTION = 2  # LLVMVerifierFailureAction
_MIN_RUN_ON_FUNCTION_VERSION = 20  # The first LLVM with LLVMRunPassesOnFunction.
_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")
_NUMERIC_SUFFIX, _MAX_NAME_COLLISIONS = re.compile(r"\.(\d+)$"), 1_000_000


class Module:
    """An LLVM module and its context. Use it in a `with` statement, which frees both.

    Parameters
    ----------
    setup : Setup
        The toolchain, target and options to compile with.
    bitcode : bytes
        The module's bitcode.
    lazily : bool
        Whether to defer reading function bodies. Before use, each function must then be passed to
        `materialize_functions`, or lose its body.
    """

    def __init__(self, setup: Setup, bitcode: bytes, *, lazily: bool = False) -> None:
        self.setup = setup
        self.target_machine = get_target_machine(setup)
        self.warnings: list[str] = []
        self.on_remark: Callable[[str], None] | None = None
        self.analysis_cache: dict[object, Any] = {}
        self._pending_error: BaseException | None = None
        self._bitcode_buffers: list[bytes] = []
        self._diagnostic_handler = _DiagnosticHandler(self._handle_diagnostic)
        self.context: int = api.ContextCreate()
        api.ContextSetDiscardValueNames(self.context, True)
        api.ContextSetDiagnosticHandler(self.context, self._diagnostic_handler, None)
        self.ref = self.load_into_context(bitcode, lazily=lazily)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        api.ContextDispose(self.context)

    def load_into_context(self, bitcode: bytes, *, lazily: bool = False) -> int:
        """Load `bitcode` as another module in this context, so that attributes can be copied from it."""
        self._bitcode_buffers.append(bitcode)
        buffer = api.CreateMemoryBufferWithMemoryRange(bitcode, len(bitcode), b"", False)
        module_ref = ctypes.c_void_p()
        if lazily:  # The module takes ownership of the buffer.
            api.GetBitcodeModuleInContext2(self.context, buffer, ctypes.byref(module_ref))
        else:
            api.ParseBitcodeInContext2(self.context, buffer, ctypes.byref(module_ref))
            api.DisposeMemoryBuffer(buffer)
        self.raise_pending_error()
        return module_ref.value or 0

    @contextmanager
    def revert_changes(self) -> Iterator[None]:
        """On exit, replace the module by a copy that was made on entry. Only metadata nodes stay valid."""
        copy_ref = api.CloneModule(self.ref)
        yield
        self.ref = copy_ref
        self.analysis_cache.clear()

    def materialize_functions(self, functions: list[Function]) -> None:
        """Read the bodies of `functions`, in a module that was loaded lazily."""
        # The C API has no call for this, but an empty legacy pass manager materializes each function that it runs on.
        pass_manager = api.CreateFunctionPassManagerForModule(self.ref)
        for function in functions:
            api.RunFunctionPassManager(pass_manager, function.ref)
        api.DisposePassManager(pass_manager)

    def get_defined_functions(self) -> list[Function]:
        """Return the functions that have a body."""
        return [Function(ref) for ref in self._get_function_refs() if not api.IsDeclaration(ref)]

    def get_analysis[T](self, analysis: Callable[[Module], T]) -> T:
        """Return `analysis(self)`, cached. Code that changes the IR, except by `run`, must clear `analysis_cache`."""
        if analysis not in self.analysis_cache:
            self.analysis_cache[analysis] = analysis(self)
        return self.analysis_cache[analysis]  # type: ignore[no-any-return]

    def get_used_declarations(self) -> list[Function]:
        return [Function(ref) for ref in self._get_function_refs() if api.GetFirstUse(ref) and api.IsDeclaration(ref)]

    def _get_function_refs(self) -> list[int]:
        return collect_refs(api.GetFirstFunction(self.ref), api.GetNextFunction)

    def get_function(self, name: str, module: int | None = None) -> Function | None:
        """Return the function `name`, if it exists. `module` selects a module from `load_into_context` instead."""
        return Function(ref) if (ref := api.GetNamedFunction(module or self.ref, _encode_name(name))) else None

    def get_variable(self, name: str) -> Global | None:
        return Global(ref) if (ref := api.GetNamedGlobal(self.ref, _encode_name(name))) else None

    def get_defined_variables(self) -> list[Global]:
        """Return the global variables that this module defines."""
        return [variable for variable in self.get_all_variables() if variable.is_defined]

    def get_all_variables(self) -> list[Global]:
        """Return the global variables that this module defines or declares."""
        return [Global(ref) for ref in collect_refs(api.GetFirstGlobal(self.ref), api.GetNextGlobal)]

    def get_aliases(self) -> list[Global]:
        return [Global(ref) for ref in collect_refs(api.GetFirstGlobalAlias(self.ref), api.GetNextGlobalAlias)]

    def restore_name_suffix_counter(self) -> None:
        """Restore the counter that makes names unique, as in `.str.7`, to the front end's value. Bitcode omits it."""
        values = (*self.get_defined_functions(), *self.get_defined_variables())
        suffixes = (match[1] for value in values if (match := _NUMERIC_SUFFIX.search(value.name)))
        int32 = api.Int32TypeInContext(self.context)
        collision_count = min(max(map(int, suffixes), default=0), _MAX_NAME_COLLISIONS)
        for placeholder in [api.AddGlobal(self.ref, int32, b"heuristics.clash") for _ in range(collision_count + 1)]:
            api.DeleteGlobal(placeholder)

    def run_passes(self, passes: str, function: Function | None = None) -> None:
        """Run the pipeline `passes` on `function`, or on the whole module if `function` is None."""
        if function and self.setup.toolchain.major_version < _MIN_RUN_ON_FUNCTION_VERSION:
            self._run_with_others_optnone(passes, function)
            return
        self.analysis_cache.clear()
        options = api.CreatePassBuilderOptions()
        run = api.RunPassesOnFunction if function else api.RunPasses
        error = run((function or self).ref, passes.encode(), self.target_machine, options)
        api.DisposePassBuilderOptions(options)
        if error:
            message = api.GetErrorMessage(error)
            self._pending_error = CompileError(ctypes.string_at(message).decode(errors="replace"))
            api.DisposeErrorMessage(message)
        self.raise_pending_error()

    def _run_with_others_optnone(self, passes: str, function: Function) -> None:
        others = [
            other for other in self.get_defined_functions() if other != function and not other.has_attribute("optnone")
        ]
        for other in others:
            other.set_attribute("optnone")
        passes = passes.replace("unreachableblockelim", "simplifycfg")  # LLVM 19 has no name for it.
        self.run_passes(f"function({passes})")
        for other in others:
            other.remove_attribute("optnone")

    def verify(self) -> None:
        """Raise `CompileError` if the IR is invalid."""
        message = ctypes.c_void_p()
        is_invalid = api.VerifyModule(self.ref, _RETURN_STATUS_ACTION, ctypes.byref(message))
        error_message = take_message(message.value or 0)
        if is_invalid:
            raise CompileError(f"invalid IR: {error_message.splitlines()[0]}")

    def strip_debug_info(self) -> None:
        api.StripModuleDebugInfo(self.ref)

    def write_bitcode(self) -> bytes:
        return take_buffer(api.WriteBitcodeToMemoryBuffer(self.ref))

    def raise_pending_error(self) -> None:
        """Raise and clear the error that was stored during the last call into LLVM, if there is one."""
        failure, self._pending_error = self._pending_error, None
        if failure:
            raise failure

    def _handle_diagnostic(self, diagnostic: int, _: int) -> None:
        # An exception cannot cross LLVM's frames, so it is stored until LLVM returns.
        try:
            severity = api.GetDiagInfoSeverity(diagnostic)
            if self._pending_error or (severity == _REMARK and not self.on_remark):
                return
            text = take_message(api.GetDiagInfoDescription(diagnostic))
            if severity == _ERROR:
                raise CompileError(text.strip().splitlines()[0])
            if severity == _WARNING:
                self.warnings.append(text)
            elif self.on_remark:
                self.on_remark(text)
        except BaseException as error:
            self._pending_error = error


def _encode_name(name: str) -> bytes:
    """Return the bytes of the symbol `name`. This reverses how `Global.name` escapes bytes that are not UTF-8."""
    return _ESCAPED_BYTE.sub(lambda match: bytes([int(match[1], 16)]), name.encode())
