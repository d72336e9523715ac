"""The types that rules can request as parameters."""

from covlint.containers.base import Container
from covlint.formats.gcov import GcovData, GcovHeader
from covlint.formats.mapping.coverage_sections import MappingTables
from covlint.formats.mapping.units import Covmap
from covlint.model.counts.prediction import ReportPrediction
from covlint.model.inputs.binary import Binary, Defects
from covlint.model.inputs.gcov import GcovFile, GcovPair, MatchedGcovPair
from covlint.model.inputs.patterns import PatternUse, Script
from covlint.model.inputs.profiles import IndexedProfile, Profile, RawProfile
from covlint.model.records.contents import DataRecords
from covlint.model.records.counters import Counters
from covlint.model.records.functions import Functions
from covlint.model.records.names import NameTable
from covlint.model.unused_entries import StaleEntry, UnusedSuppression

# The types that a rule may request together. `ALWAYS_AVAILABLE_TYPES` in `covlint.rule` combine
# with any group.
CONTEXT_TYPE_GROUPS: tuple[set[type], ...] = (
    {
        Binary,
        Container,
        Defects,
        MappingTables,
        Covmap,
        NameTable,
        Functions,
        DataRecords,
        Counters,
    },
    {Profile, RawProfile},
    {Profile, IndexedProfile},
    {GcovFile, GcovHeader, GcovData, GcovPair, MatchedGcovPair},
    {Script},
    {PatternUse},
    {ReportPrediction},
    {UnusedSuppression},
    {StaleEntry},
)
