"""The `inspect` command: inputs described as JSON data, for audits and bug reports."""

from typing import Any

JsonObject = dict[str, Any]
