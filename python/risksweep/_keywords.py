"""From keywords to the text that the command's flags take."""

from __future__ import annotations

import keyword
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, SupportsFloat, SupportsIndex, TypeAlias

from . import _native, _policies
from ._mdp import Mdp
from ._request import Request

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike


class Gymnasium(Protocol):
    """An environment of Gymnasium's."""

    @property
    def unwrapped(self) -> Any: ...


Location: TypeAlias = str | os.PathLike[str]
# Wherever a keyword takes a string, that can be the flag's own text, such as "-1:1:0.1".
Numbers: TypeAlias = SupportsFloat | str | Iterable[SupportsFloat | str]
Integers: TypeAlias = SupportsIndex | str | Iterable[SupportsIndex | str]
Values: TypeAlias = SupportsFloat | Location | Iterable[SupportsFloat | Location]
Environment: TypeAlias = "Location | Mdp | pd.DataFrame | Gymnasium"
Environments: TypeAlias = "Environment | Iterable[Environment]"
Policy: TypeAlias = "Location | ArrayLike | Mapping[Any, Any] | pd.DataFrame"
Policies: TypeAlias = "Policy | Iterable[Policy]"
# Each cost with its values, or the flag's own text, such as "fuel=20,25".
Limits: TypeAlias = Mapping[str, Numbers] | str | Iterable[str]

HELP = {flag.replace("-", "_") + "_" * keyword.iskeyword(flag): help for flag, help in _native.settings()}


def request_of(keywords: Mapping[str, object]) -> Request:
    request = Request()
    for name, value in keywords.items():
        if name not in HELP and name != "lambda":
            raise TypeError(f"there is no setting '{name}'; use one of {', '.join(HELP)}")
        if value is not None:
            request.settings[name.rstrip("_").replace("_", "-")] = _text(request, name, value)
    return request


def _text(request: Request, name: str, value: object) -> str:
    if name == "env" and hasattr(value, "columns"):
        value = Mdp.from_frame(value)
    elif name == "env" and hasattr(value, "unwrapped"):
        value = Mdp.from_gymnasium(value)
    elif name == "policy" and _policies.is_one_policy(value):
        return _policies.provide(request, value)
    elif name == "limit" and isinstance(value, Mapping):
        return ",".join(f"{cost}={_text(request, name, values)}" for cost, values in value.items())
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mdp):
        request.models |= {} if value._model is None else {value.name: value._model}
        return value.name
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, numbers.Integral):
        return str(value)
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, range) and len(value) > 1:
        return f"{value[0]}:{value[-1]}:{value.step}"
    if isinstance(value, Iterable) and not isinstance(value, bytes | Mapping):
        return ",".join(_text(request, name, item) for item in value)
    raise TypeError(f"{name} takes a number, a string or a list of them, and not {type(value).__name__}")
