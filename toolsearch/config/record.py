"""The base of the classes of settings."""

from typing import ClassVar

from msgspec import Struct


class Record(Struct, frozen=True):
    """Frozen data. Defining a dataclass would add a millisecond to the start, for each class."""

    secret_fields: ClassVar[tuple[str, ...]] = ()
    """They are left out of its `repr`, which may reach a log."""

    def __repr__(self) -> str:
        shown = (name for name in self.__struct_fields__ if name not in self.secret_fields)
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in shown)})"
