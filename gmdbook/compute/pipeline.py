"""Sparing numba the work that no loop gains from, since users wait for it on first use.

By default LLVM optimises each function twice and a step that is inlined four times, and makes
machine code of that step, which nothing calls. The methods replaced here are private to numba: if
it renames one, its own runs instead, and only compile time is lost.
"""

import functools
import gc
import inspect
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


@functools.cache
def _can_mark_functions() -> bool:
    """Older llvmlites put a function's new attribute on its result, which LLVM then refuses."""
    module = binding.parse_assembly("define i32 @f() { ret i32 0 }")
    function = module.get_function("f")
    function.add_function_attribute("noinline")
    return b"noinline" in list(function.attributes)


class _LoopCode(JITCodeLibrary):
    """The code of a loop that Python calls."""

    def _optimize_functions(self, module: Any) -> None:
        manager = getattr(self._codegen, "_function_pass_manager", None)
        if manager is None or list(inspect.signature(manager).parameters) != ["kwargs"]:
            super()._optimize_functions(module)  # Before 0.62, it ran passes in another way.
            return
        # Just enough for numba to pair up and remove reference counts. The full pass comes later.
        module.data_layout = self._final_module.data_layout
        for function in module.functions:
            if function.is_declaration:
                continue
            # The wrapper only unpacks Python's arguments.
            if module.name == "wrapper" and _can_mark_functions():
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
            else:
                passes, builder = manager(opt=1)
                passes.run(function, builder)


class _StepCode(_LoopCode):
    """The code of a step, which is optimised within each of its callers."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and b"alwaysinline" in b" ".join(function.attributes):
                function.linkage = binding.Linkage.available_externally


class LoopPipeline(Compiler):
    """Numba's usual stages, with less work for LLVM."""

    code = _LoopCode

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.code(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()

    def compile_extra(self, function: Any) -> Any:
        # The compiler's many small objects set off the garbage collector in vain. Numba's lock is
        # held here, so neither another compilation nor a fork can find it paused.
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


class StepPipeline(LoopPipeline):
    """The same for a step that is always inlined."""

    code = _StepCode
