"""A sweep as the native module takes it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Request:
    settings: dict[str, str] = field(default_factory=dict)
    """The text of each flag."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Those that the settings name, and that are in memory."""
    file: Path | None = None
    """A sweep file."""
