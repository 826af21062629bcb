"""A sweep as the native module takes it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ._native import Model


@dataclass
class Request:
    settings: dict[str, str] = field(default_factory=dict)
    """The text of each flag."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Those that the settings name, and that are in memory."""
    models: dict[str, Model] = field(default_factory=dict)
    """The same of models."""
    file: Path | None = None
    """A sweep file."""
