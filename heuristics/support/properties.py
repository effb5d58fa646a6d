"""A `cached_property` for classes with many short-lived instances."""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Unlike its base class, this does not read `__dict__`, which would allocate a dict for each instance."""

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            setattr(instance, self.attrname, value := self.func(instance))
            return value
