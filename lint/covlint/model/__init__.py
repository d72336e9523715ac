"""Inputs and the joins between them. This module is all that a rule needs to import.

The imports are lazy, so that importing `enums` or `options` does not load NumPy.
"""

lazy from covlint.analysis.lines import get_key_files
lazy from covlint.containers.architectures import get_mismatched_arch
lazy from covlint.containers.base import Container, Format, HookUse, SectionRole
lazy from covlint.formats.defects import Defect, DefectKind
lazy from covlint.formats.gcov import GcovData, GcovHeader
lazy from covlint.formats.mapping.coverage_sections import MappingTables
lazy from covlint.formats.mapping.mapping_flags import MappingFlag
lazy from covlint.formats.mapping.records import NO_UNIT
lazy from covlint.formats.mapping.units import Covmap
lazy from covlint.formats.names import EncodedNames
lazy from covlint.formats.profile import flags
lazy from covlint.formats.profile.raw import RawModule
lazy from covlint.formats.profile.repeats import RepeatedModule
lazy from covlint.formats.scripts.calls import Argument, LlvmCovCall
lazy from covlint.model.build import Build
lazy from covlint.model.context_types import CONTEXT_TYPE_GROUPS
lazy from covlint.model.counts.build_counts import BuildCounts
lazy from covlint.model.counts.impact import NO_IMPACT, LineImpact
lazy from covlint.model.counts.instantiations import Instantiations
lazy from covlint.model.counts.prediction import ReportPrediction
lazy from covlint.model.counts.profile_lookup import LookupResult, ProfileLookup
lazy from covlint.model.enums import InputRole
lazy from covlint.model.inputs.base import Input
lazy from covlint.model.inputs.binary import Binary, Defects
lazy from covlint.model.inputs.gcov import GcovFile, GcovPair, GcovSource, MatchedGcovPair
lazy from covlint.model.inputs.libraries import Library
lazy from covlint.model.inputs.patterns import PatternOrigin, PatternUse, Script, writes_profiles
lazy from covlint.model.inputs.profiles import IndexedProfile, Profile, RawProfile
lazy from covlint.model.inputs.signature import compute_signatures, get_version_words
lazy from covlint.model.locations import FunctionId, InputLocation, SourcePosition
lazy from covlint.model.matching.build_scripts import BuildScriptDetector
lazy from covlint.model.matching.data_records import compute_binary_fingerprint
lazy from covlint.model.matching.origins import (
    TIMESTAMP_TOLERANCE_SECONDS,
    ProfileOrigin,
    is_merged_object,
)
lazy from covlint.model.miscounts.runtime_calls import RuntimeCall
lazy from covlint.model.missing import UninstrumentedSource
lazy from covlint.model.records.contents import DataRecords
lazy from covlint.model.records.counters import Counters
lazy from covlint.model.records.functions import Function, Functions
lazy from covlint.model.records.names import NameTable
lazy from covlint.model.records.record_set import BinaryRecord
lazy from covlint.model.records.record_table import HUGE_COUNTER_ID
lazy from covlint.model.run_patterns import (
    CONTINUOUS_PATTERN,
    POOLED_PATTERN,
    find_signature_collisions,
    supports_continuous_mode,
)
lazy from covlint.model.run_record import DEFAULT_PROFILE_NAME, RunDirectory
lazy from covlint.model.sources import PathRemapping, get_differing_prefixes
lazy from covlint.model.unused_entries import StaleEntry, UnusedSuppression
lazy from covlint.source.runtime_calls import RuntimeFunction

__all__ = [
    "CONTEXT_TYPE_GROUPS",
    "CONTINUOUS_PATTERN",
    "DEFAULT_PROFILE_NAME",
    "HUGE_COUNTER_ID",
    "NO_IMPACT",
    "NO_UNIT",
    "POOLED_PATTERN",
    "TIMESTAMP_TOLERANCE_SECONDS",
    "Argument",
    "Binary",
    "BinaryRecord",
    "Build",
    "BuildCounts",
    "BuildScriptDetector",
    "Container",
    "Counters",
    "Covmap",
    "DataRecords",
    "Defect",
    "DefectKind",
    "Defects",
    "EncodedNames",
    "Format",
    "Function",
    "FunctionId",
    "Functions",
    "GcovData",
    "GcovFile",
    "GcovHeader",
    "GcovPair",
    "GcovSource",
    "HookUse",
    "IndexedProfile",
    "Input",
    "InputLocation",
    "InputRole",
    "Instantiations",
    "Library",
    "LineImpact",
    "LlvmCovCall",
    "LookupResult",
    "MappingFlag",
    "MappingTables",
    "MatchedGcovPair",
    "NameTable",
    "PathRemapping",
    "PatternOrigin",
    "PatternUse",
    "Profile",
    "ProfileLookup",
    "ProfileOrigin",
    "RawModule",
    "RawProfile",
    "RepeatedModule",
    "ReportPrediction",
    "RunDirectory",
    "RuntimeCall",
    "RuntimeFunction",
    "Script",
    "SectionRole",
    "SourcePosition",
    "StaleEntry",
    "UninstrumentedSource",
    "UnusedSuppression",
    "compute_binary_fingerprint",
    "compute_signatures",
    "find_signature_collisions",
    "flags",
    "get_differing_prefixes",
    "get_key_files",
    "get_mismatched_arch",
    "get_version_words",
    "is_merged_object",
    "supports_continuous_mode",
    "writes_profiles",
]
