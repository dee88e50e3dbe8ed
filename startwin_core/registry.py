"""Options by name. An option is imported when it is first used, so settings are checked without loading PyTorch."""

from collections.abc import Iterator
from functools import cache
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from pydantic_core import core_schema

Option = TypeVar("Option")


class Registry(Generic[Option]):
    """From names to "module:name". As `Annotated[str, registry]`, it also validates a setting."""

    def __init__(self, addresses: dict[str, str]) -> None:
        self.addresses = addresses

    def __iter__(self) -> Iterator[str]:
        return iter(self.addresses)

    def __getitem__(self, name: str) -> Option:
        """A class gives its one instance."""
        return _load(self.addresses[name])

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(self._known, core_schema.str_schema())

    def _known(self, name: str) -> str:
        if name not in self.addresses:
            raise ValueError(f"'{name}' is not one of {', '.join(self)}")
        return name


@cache
def _load(address: str) -> Any:
    found = resolve_name(address)
    return found() if isinstance(found, type) else found
