"""`typing.NamedTuple`, for the modules that `import otel_timers` loads.

The real one compiles every annotation, and from Python 3.14 imports `annotationlib` to do so.
There, that would make our import about a fifth slower.
"""

from collections import namedtuple
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import NamedTuple as NamedTuple
else:

    class _Builder(type):
        def __new__(cls, name, bases, namespace):
            fields = namespace["__annotations__"]
            defaults = [namespace.pop(field) for field in fields if field in namespace]
            built = namedtuple(name, fields, defaults=defaults)
            for key, value in namespace.items():
                setattr(built, key, value)
            return built

    NamedTuple = type.__new__(_Builder, "NamedTuple", (), {})
