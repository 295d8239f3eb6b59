"""The base of every pickler that may meet a user's function."""

import io
import sys
from types import CellType, FunctionType, ModuleType
from typing import Any

import cloudpickle


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Functions that share an enclosed variable go on sharing it. cloudpickle gives each a copy."""

    def __init__(self) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self._new_cells: dict[int, CellType] = {}
        self._by_value: list[ModuleType] = []

    def dumps(self, value: Any) -> bytes:
        try:
            self.dump(value)
        finally:
            for module in self._by_value:
                cloudpickle.unregister_pickle_by_value(module)
        return self._file.getvalue()

    def include_code_of(self, module: str) -> None:
        """Pickle this module's functions and classes whole, and not by their names."""
        if module in sys.modules and module not in cloudpickle.list_registry_pickle_by_value():
            self._by_value.append(sys.modules[module])
            cloudpickle.register_pickle_by_value(sys.modules[module])

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or not isinstance(obj, FunctionType) or not obj.__closure__:
            return reduced
        create, (*arguments, _empty_cells), *rest = reduced
        cells = tuple(self._new_cells.setdefault(id(cell), CellType()) for cell in obj.__closure__)
        return create, (*arguments, cells), *rest
