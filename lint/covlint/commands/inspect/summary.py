"""Summarise the properties of an input."""

from covlint.commands.inspect import JsonObject
from covlint.formats import gcov
from covlint.formats.profile.flags import (
    CONTEXT_SENSITIVE,
    DEBUG_INFO_CORRELATION,
    FUNCTION_ENTRY_ONLY,
    IR_LEVEL,
    MEMORY_PROFILE,
    ONE_BYTE_COUNTERS,
    TEMPORAL,
)
from covlint.model import (
    Binary,
    Container,
    GcovFile,
    IndexedProfile,
    Input,
    MappingFlag,
    Profile,
    RawProfile,
    compute_signatures,
)
from covlint.model.inputs.patterns import Script
from covlint.support.escaping import decode_text
from covlint.toolchain import releases

FLAG_NAMES = frozendict(
    {
        IR_LEVEL: "IR-level",
        CONTEXT_SENSITIVE: "context-sensitive",
        DEBUG_INFO_CORRELATION: "debug-info correlation",
        ONE_BYTE_COUNTERS: "one-byte counters",
        FUNCTION_ENTRY_ONLY: "function entry only",
        MEMORY_PROFILE: "memory profile",
        TEMPORAL: "temporal",
    }
)


def summarise_input(input_file: Input) -> JsonObject:
    if isinstance(input_file, Binary):
        return _summarise_binary(input_file)
    if isinstance(input_file, Profile):
        return _summarise_profile(input_file)
    if isinstance(input_file, GcovFile):
        return _summarise_gcov_file(input_file)
    return (
        {"patterns": [f"{use.text} at {use.position}" for use in input_file.uses]}
        if isinstance(input_file, Script)
        else {}
    )


def _summarise_binary(binary: Binary) -> JsonObject:
    summary: JsonObject = {"container": binary.file.format}
    if container := binary.container:
        summary |= {
            "arch": container.arch or None,
            "bits": 8 * container.pointer_size,
            "byte_order": "little" if container.byte_order == "<" else "big",
            "linked": container.linked,
            "build_id": container.build_id.hex() or None,
            "sections": [
                {"name": role, "count": len(sections), "size": container.get_section_size(role)}
                for role, sections in sorted(container.sections.items())
            ],
        }
    if binary.tables and (version := binary.tables.covmap.version):
        summary |= {
            "mapping_formats": sorted({version, *(unit.version for unit in binary.units)}),
            "mapping_read_by": releases.format_releases(releases.find_mapping_readers(version)),
            "units": len(binary.units),
        }
    if binary.has_functions:
        functions = binary.get_functions()
        unused_count = int(functions.is_unused.sum())
        summary |= {
            "records": len(binary.contents.records),
            "used_functions": len(functions) - unused_count,
            "unused_functions": unused_count,
            "mcdc_functions": int(functions.has_flags(MappingFlag.MCDC).sum()),
        }
    if container and container.sections:
        summary |= _summarise_runtime(binary, container)
    return summary


def _summarise_runtime(binary: Binary, container: Container) -> JsonObject:
    """Return the properties of the raw profiles that `binary` writes."""
    readers = [
        release for version in binary.raw_versions for release in releases.find_raw_readers(version)
    ]
    return {
        "names": len(binary.contents.names.hashes),
        "data_records": len(binary.data.rows) if binary.data else 0,
        "raw_versions": list(binary.raw_versions),
        "raw_read_by": releases.format_releases(readers) if readers else None,
        "pattern": decode_text(container.runtime.pattern or b"") or None,
        "signatures": [str(signature) for signature in compute_signatures(binary)],
    }


def _summarise_profile(profile: Profile) -> JsonObject:
    is_raw = isinstance(profile, RawProfile)
    is_text = isinstance(profile, IndexedProfile) and profile.is_text
    profile_format = "raw" if is_raw else "text" if is_text else "indexed"
    summary: JsonObject = {"container": f"{profile_format} profile", "version": profile.version}
    if profile.version is not None:
        summary["read_by"] = releases.format_releases(
            (releases.find_raw_readers if is_raw else releases.find_indexed_readers)(
                profile.version
            )
        )
    summary["flags"] = [name for flag, name in FLAG_NAMES.items() if profile.flags & flag]
    summary["records"] = profile.function_count
    if isinstance(profile, RawProfile):
        summary["modules"] = [
            {
                "offset": module.offset,
                "records": module.layout.record_count if module.layout else None,
                "counters": module.counter_count,
                "build_id": module.build_ids[0].hex() if module.build_ids else None,
            }
            for module in profile.modules
        ]
    elif isinstance(profile, IndexedProfile):
        summary["counters"] = profile.records.counter_count if profile.records else None
        summary["build_ids"] = [build_id.hex() for build_id in profile.build_ids]
    return summary


def _summarise_gcov_file(file: GcovFile) -> JsonObject:
    summary: JsonObject = {
        "container": "gcov data" if file.is_data else "gcov notes",
        "records": file.function_count,
    }
    if header := file.header:
        summary |= {
            "version": header.version_text,
            "producer": header.producer,
            "stamp": f"{header.stamp:#010x}",
        }
    if isinstance(file.contents, gcov.GcovData):
        summary |= {
            "runs": file.contents.run_count,
            "notes": file.notes.path if file.notes else None,
        }
    return summary
