"""Text output of `covlint inspect`."""

from typing import IO, Any

from covlint.commands.inspect import JsonObject
from covlint.output.sources import decode_source_line, read_source_line
from covlint.output.table import write_table
from covlint.support.escaping import escape_text

NOT_IN_TABLE = {
    "path",
    "member",
    "kind",
    "functions",
    "damage",
    "function",
    "regions",
    "bytes",
    "files",
    "expressions",
}
MAX_LISTED = 12
MAX_SOURCE_LENGTH = 40


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(
            f"{key.replace('_', ' ')} {_format_value(item)}"
            for key, item in value.items()
            if item is not None
        )
    if isinstance(value, list):
        return ", ".join(map(_format_value, value))
    return f"{value:,}" if isinstance(value, int) else str(value)


def _write_properties(out: IO[str], properties: JsonObject, indent: str) -> None:
    rows = []
    for key, value in properties.items():
        if key in NOT_IN_TABLE or value in (None, [], {}):
            continue
        lines = [_format_value(value)]
        if key == "sections":
            lines = [
                f"{item['name']:17}{item['size']:>12,} bytes"
                + (f" in {item['count']:,}" if item["count"] > 1 else "")
                for item in value
            ]
        elif key in ("modules", "patterns", "build_ids"):
            lines = [_format_value(item) for item in value[:MAX_LISTED]] + ["and more"] * (
                len(value) > MAX_LISTED
            )
        elif key == "offset":
            lines = [f"{value:#x}"]
        rows += [
            (key.replace("_", " ") if not index else "", line) for index, line in enumerate(lines)
        ]
    write_table(out, rows, indent)


def _make_region_row(region: JsonObject, file: str | None, artifact: str) -> tuple[str, ...]:
    counter, count = region["counter"], region["count"]
    if "false_counter" in region:
        counter = f"{counter} / {region['false_counter']}"
        count = None if count is None else f"{count} / {region['false_count']}"
    if "conditions" in region:
        counter, count = (
            f"{region['conditions']} conditions, bitmap index {region['bitmap_index']}",
            None,
        )
    kind = region["kind"]
    if "expands" in region:
        kind += f" of {region['expands']}"
    if "id" in region:
        kind += f" {region['id']}?{region['next_if_true']}:{region['next_if_false']}"
    line = read_source_line(file, region["line"], artifact) or b""
    end = region["end_column"] - 1 if region["end_line"] == region["line"] else len(line)
    return (
        f"{region['line']}:{region['column']}-{region['end_line']}:{region['end_column']}",
        kind,
        counter,
        "" if count is None else f"= {count}",
        decode_source_line(line[max(region["column"] - 1, 0) : end]).strip()[:MAX_SOURCE_LENGTH],
    )


def _write_bytes(out: IO[str], fields: list[JsonObject]) -> None:
    rows = [
        (
            "" if field["offset"] is None else f"{field['offset']:#08x}",
            field["hex"],
            field["field"]
            + ("" if field["value"] is None else f" = {field['value']}")
            + (f"  <-- {field['fault']}" if field["fault"] else ""),
        )
        for field in fields
    ]
    write_table(out, rows, "    ")


def _write_function(out: IO[str], function: JsonObject, artifact: str) -> None:
    out.write(f"\n  function {escape_text(function['function'] or 'with no name')}\n")
    _write_properties(out, function | {"damage ": function.get("damage")}, "    ")
    by_file: dict[int, list[JsonObject]] = {}
    for region in function.get("regions", ()):
        by_file.setdefault(region["file_id"], []).append(region)
    for file_id, regions in by_file.items():
        file = function["files"][file_id]
        out.write(f"    file {file_id}: {escape_text(file or 'unknown')}\n")
        write_table(out, [_make_region_row(region, file, artifact) for region in regions], "      ")
    if any(
        "e" in region["counter"] + region.get("false_counter", "")
        for region in function.get("regions", ())
    ):
        write_table(
            out,
            [
                (f"e{index} =", expression)
                for index, expression in enumerate(function["expressions"])
            ],
            "    ",
        )
    if "bytes" in function:
        out.write("\n")
        _write_bytes(out, function["bytes"])


def write_inspection(inputs: list[JsonObject], out: IO[str], with_summary: bool) -> None:
    for index, description in enumerate(inputs):
        label = (
            f"{description['path']}({description['member']})"
            if description["member"]
            else description["path"]
        )
        out.write("\n" * bool(index) + f"{description['kind']} {escape_text(label)}\n")
        if with_summary:
            _write_properties(out, description, "  ")
        elif not description["functions"] and not description.get("damage"):
            out.write(
                "  no invalid record; select a record with --function\n"
                if "damage" in description
                else "  no function matches\n"
            )
        for function in description.get("functions", ()):
            _write_function(out, function, description["path"])
        for defect in description.get("damage", ()):
            out.write(f"\n  {defect['rule']}\n")
            _write_bytes(out, defect["bytes"])
