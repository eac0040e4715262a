"""A float32 read as an int32 and back, inside compiled loops. Both cost nothing and vectorise."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _reinterpretation(source: Any, target: Any) -> Any:
    def typed(_context: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), emit

    return intrinsic(typed)


bits_of = _reinterpretation(types.float32, types.int32)
float_of = _reinterpretation(types.int32, types.float32)
