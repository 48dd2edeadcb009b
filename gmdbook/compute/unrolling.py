"""A hint to the compiler, for loops that are written in vectors already."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def keep_loops_rolled(_: Any) -> Any:
    """Tell LLVM neither to unroll nor to vectorise the loops of the calling function.

    Short loops compile sooner that way, and run quicker without an unrolled loop's set-up.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.void(), emit
