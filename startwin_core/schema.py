"""The base of every package's settings and stored records."""

from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from startwin_core.errors import InputError


class Schema(BaseModel):
    """Frozen, finite and closed to unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        for key, value in values.items() if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                nearest = get_close_matches(str(key), cls.model_fields, n=1, cutoff=0.5)
                hint = f"did you mean '{nearest[0]}'?" if nearest else f"the keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key '{key}'; {hint}")
            if isinstance(value, bool) and cls.model_fields[key].annotation in (int, float):
                raise ValueError(f"'{key}' takes a number, not {str(value).lower()}")
        return values

    @classmethod
    def parse(cls, values: Any, source: str, context: Any = None) -> Self:
        """Validate `values`, or raise an InputError that names `source` and each faulty key."""
        try:
            return cls.model_validate(values, context=context)
        except ValidationError as error:
            raise InputError(f"{source}: {'; '.join(_describe(fault) for fault in error.errors()[:3])}") from None


def _describe(fault: Any) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "value_error":
        return f"{key}{': ' * bool(key)}{fault['ctx']['error']}"
    if fault["type"] == "missing":
        return f"{key} is missing"
    return f"{key} = {fault['input']!r:.60}: {fault['msg'].replace('Input should', 'it should')}"
