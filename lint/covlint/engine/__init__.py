"""The rule registry and runner, severity policy, findings, and lookup of tool messages."""
