"""A float32 read as an int32, inside compiled loops. It costs nothing and vectorises."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _typed(_context: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int32))

    return types.int32(types.float32), emit


bits_of: Any = intrinsic(_typed)
