"""Raw and indexed profiles as inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from covlint.formats.data import DataTable
from covlint.formats.defects import Defect, DefectKind
from covlint.formats.names import SEPARATOR, Chunk, EncodedNames
from covlint.formats.profile.flags import VERSION_MASK
from covlint.formats.profile.indexed import IndexedFile
from covlint.formats.profile.raw import TOLERATED_DEFECTS, ModuleLayout, RawFile, RawModule
from covlint.model.inputs.base import Input
from covlint.model.locations import FunctionId
from covlint.model.records.names import NameTable
from covlint.support.arrays import Ints, sort_unique
from covlint.toolchain import releases
from covlint.toolchain.releases import Release

_LOSSLESS_DEFECTS = (*TOLERATED_DEFECTS, DefectKind.MIXED_VERSIONS)


class Profile(Input):
    kind = "profile"

    def __init__(
        self,
        path: str,
        is_explicit: bool,
        release: Release,
        version_word: int | None,
        defects: list[Defect],
    ) -> None:
        super().__init__(path, is_explicit, release)
        self.version = None if version_word is None else version_word & VERSION_MASK
        self.flags = (version_word or 0) & ~VERSION_MASK
        self.defects = defects

    def get_parts(self) -> dict[type, object | None]:
        return {type(self): self, Profile: self}

    @property
    def lossy_defects(self) -> list[Defect]:
        """The defects that cause counts to be lost."""
        return [defect for defect in self.defects if defect.kind not in _LOSSLESS_DEFECTS]

    @property
    def has_counts(self) -> bool:
        """Whether it has any record. An empty profile merges without error, and covers nothing."""
        return bool(self.function_count)

    def get_module(self, index: int | None) -> RawModule | None:
        return None

    def get_encoded_names(self) -> list[EncodedNames]:
        raise NotImplementedError

    @cached_property
    def combined_names(self) -> EncodedNames:
        return EncodedNames.concatenate_parts(self.get_encoded_names())

    @cached_property
    def names(self) -> NameTable:
        return NameTable(self.combined_names)

    def get_function_id(self, name_hash: int) -> FunctionId:
        return FunctionId(name_hash, self.names.get_name(name_hash))


@lru_cache
def _infer_raw_release(version_word: int) -> Release:
    readers = releases.find_raw_readers(version_word & VERSION_MASK)
    return Release(readers[-1] if readers else releases.DEFAULT)


class RawProfile(Profile):
    def __init__(
        self, path: str, is_explicit: bool, selected_release: Release | None, file: RawFile
    ) -> None:
        release = selected_release or _infer_raw_release(file.version_word or 0)
        super().__init__(path, is_explicit, release, file.version_word, file.defects)
        self.size, self.modules = file.size, file.modules
        self.repeated_modules = file.repeated_modules
        # Valid files that differ only in their counts share their list of modules.
        self.content_key = id(self.modules), is_explicit, path.rpartition(".")[2].lower()

    @property
    def has_counts(self) -> bool:
        """Whether it has any counter. Its data records may be in the binary instead."""
        return any(module.counter_count for module in self.modules)

    def get_module(self, index: int | None) -> RawModule | None:
        return None if index is None else self.modules[index]

    def iterate_layouts(self) -> Iterator[ModuleLayout]:
        return iter(
            {
                module.layout.digest: module.layout for module in self.modules if module.layout
            }.values()
        )

    def get_encoded_names(self) -> list[EncodedNames]:
        return [layout.names for layout in self.iterate_layouts()]

    @property
    def function_count(self) -> int | None:
        if len(self.modules) == 1:
            return layout.record_count if (layout := self.modules[0].layout) else 0
        return sum(layout.record_count for layout in self.iterate_layouts())


@dataclass(frozen=True, kw_only=True)
class IndexedRecords:
    """The records of an indexed profile, as rows of the table that all inputs share."""

    table: DataTable
    rows: Ints
    names: NameTable  # includes those of the binaries and of other profiles

    def encode_names(self) -> EncodedNames:
        """Return the names of only these records."""
        hashes = sort_unique(self.table.name_hash.take(self.rows))
        payload = SEPARATOR.join(name or b"" for name in self.names.lookup_names(hashes))
        chunk = Chunk(0, payload, False, len(payload), hashes)
        return EncodedNames([chunk] if len(hashes) else [], [])

    @property
    def counter_count(self) -> int:
        return int(self.table.num_counters.take(self.rows).sum())


class IndexedProfile(Profile):
    def __init__(
        self,
        path: str,
        is_explicit: bool,
        selected_release: Release | None,
        file: IndexedFile,
        records: IndexedRecords | None,
    ) -> None:
        readers = releases.find_indexed_readers((file.version_word or 0) & VERSION_MASK)
        release = selected_release or Release(max([releases.DEFAULT, *readers[:1]]))
        super().__init__(path, is_explicit, release, file.version_word, file.defects)
        self.build_ids = file.build_ids
        self.records = records  # None if a defect stopped decoding
        self.bitmaps = file.bitmaps
        self.is_text = file.is_text  # llvm-cov cannot read it, so it is merged like a raw one
        if file.is_text:
            self.version = None

    def get_encoded_names(self) -> list[EncodedNames]:
        return [self.records.encode_names()] if self.records else []

    def get_function_id(self, name_hash: int) -> FunctionId:
        return FunctionId(
            name_hash, self.records.names.get_name(name_hash) if self.records else None
        )

    @property
    def function_count(self) -> int | None:
        return None if self.records is None else len(self.records.rows)
