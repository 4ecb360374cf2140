"""The base of the classes of settings."""

from typing import ClassVar

from msgspec import Struct


class Record(Struct, frozen=True):
    """Frozen data that keeps its secrets out of logs."""

    secret_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that `repr` leaves out."""

    def __repr__(self) -> str:
        shown = (name for name in self.__struct_fields__ if name not in self.secret_fields)
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in shown)})"
