"""The sections of a WebAssembly module or object, checked as LLVM checks them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import IntEnum

from covlint.containers.base import Section
from covlint.containers.cursor import Cursor
from covlint.containers.view import MalformedInputError, View
from covlint.containers.wasm.entries import EntryCursor, GarbageCollectedError
from covlint.support.escaping import decode_text


class SectionId(IntEnum):
    """The standard sections, in their required order."""

    TYPE = 1
    IMPORT = 2
    FUNCTION = 3
    TABLE = 4
    MEMORY = 5
    TAG = 13
    GLOBAL = 6
    EXPORT = 7
    START = 8
    ELEMENT = 9
    DATA_COUNT = 12
    CODE = 10
    DATA = 11


CUSTOM = 0
STANDARD_RANKS = frozendict({kind.value: rank for rank, kind in enumerate(SectionId, start=1)})
# LLVM also requires this order for custom sections. `dylink.0` precedes all other sections.
CUSTOM_RANKS = frozendict(
    {b"dylink": 0, b"dylink.0": 0}
    | {
        name: len(SectionId) + rank
        for rank, name in enumerate(
            (b"linking", b"name", b"producers", b"target_features"), start=1
        )
    }
)
FUNCTION_NAMES, GLOBAL_NAMES, SEGMENT_NAMES = 1, 7, 9  # subsections of the `name` section
LINKING_VERSION = 2
PASSIVE, HAS_MEMORY_INDEX = 1, 2
ENTRY_READERS: frozendict[int | bytes, Callable[[EntryCursor], object]] = frozendict(
    {
        SectionId.TYPE: EntryCursor.skip_signature,
        SectionId.IMPORT: EntryCursor.skip_import,
        SectionId.FUNCTION: EntryCursor.read_uleb,
        SectionId.TABLE: EntryCursor.skip_table,
        SectionId.MEMORY: EntryCursor.skip_memory,
        SectionId.TAG: EntryCursor.skip_tag,
        SectionId.GLOBAL: EntryCursor.skip_global,
        SectionId.EXPORT: EntryCursor.skip_export,
        SectionId.CODE: EntryCursor.skip_function_body,
        b"producers": EntryCursor.skip_producer_field,
        b"target_features": EntryCursor.skip_feature,
    }
)


def iterate_sections(cursor: Cursor) -> Iterator[tuple[int, View]]:
    """Yield the id and contents of each section or subsection at `cursor`."""
    while not cursor.is_at_end:
        yield cursor.read_integer(1), cursor.read_sized_view("a Wasm section")


def _require_end(cursor: Cursor, description: str) -> None:
    if not cursor.is_at_end:
        raise MalformedInputError(
            f"{description} is longer than its contents", cursor.view.start + cursor.offset
        )


class WasmSections:
    """The sections of a module. Their contents are not read."""

    def __init__(self, view: View) -> None:
        if view.unpack_struct("<I", 4, "the Wasm header") != (1,):
            raise MalformedInputError("the Wasm version is not 1", view.start + 4)
        self.standard: dict[int, View] = {}
        self.custom: list[tuple[bytes, View]] = []
        self._read_sections(view)
        self.custom_by_name = dict(self.custom)
        self.linked = b"linking" not in self.custom_by_name

    def _read_sections(self, view: View) -> None:
        last_rank = -1
        for kind, contents in iterate_sections(Cursor(view, 8)):
            if not contents.size:
                raise MalformedInputError("a Wasm section is empty", contents.start)
            if kind == CUSTOM:
                cursor = Cursor(contents)
                name = cursor.read_sized_string()
                self.custom.append((name, cursor.read_remainder()))
                rank, description = CUSTOM_RANKS.get(name), decode_text(name)
            elif kind in STANDARD_RANKS:
                self.standard[kind] = contents
                rank, description = STANDARD_RANKS[kind], SectionId(kind).name.lower()
            else:
                raise MalformedInputError(f"{kind} is not a Wasm section type", contents.start)
            if rank is not None:
                if rank <= last_rank:
                    message = f"the {description} section is out of order or repeated"
                    raise MalformedInputError(message, contents.start)
                last_rank = rank


class WasmModule(WasmSections):
    """A module whose entries have been checked, which takes time for each function."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.pointer_size = 4
        self._check_entries()
        try:
            self.segments = list(self._iterate_segments())
        except GarbageCollectedError:
            raise MalformedInputError("a data segment has no valid address") from None
        self._check_counts()
        self.names = self._read_names()
        if (
            not self.linked
            and Cursor(self.custom_by_name[b"linking"]).read_uleb() != LINKING_VERSION
        ):
            raise MalformedInputError("the linking section has an unknown version")

    def count_entries(self, kind: SectionId) -> int:
        """Return the number of entries in the section `kind`, or 0 if it is absent."""
        return Cursor(self.standard[kind]).read_uleb() if kind in self.standard else 0

    def _check_entries(self) -> None:
        for kind, contents in (*self.standard.items(), *self.custom):
            if kind in ENTRY_READERS:
                cursor = EntryCursor(contents)
                with suppress(GarbageCollectedError):
                    for _ in range(cursor.read_uleb()):
                        ENTRY_READERS[kind](cursor)
                    _require_end(cursor, "a Wasm section")
                if cursor.has_64_bit_memory:
                    self.pointer_size = 8

    def _iterate_segments(self) -> Iterator[Section]:
        if SectionId.DATA not in self.standard:
            return
        cursor = EntryCursor(self.standard[SectionId.DATA])
        for _ in range(cursor.read_uleb()):
            flags = cursor.read_uleb()
            if flags & HAS_MEMORY_INDEX:
                cursor.read_uleb()
            address = 0 if flags & PASSIVE else cursor.read_constant()
            contents = cursor.read_sized_view("a data segment")
            yield Section(contents.start, contents.size, address)
        _require_end(cursor, "the data section")

    def _check_counts(self) -> None:
        for declaring_id, counted_id in (
            (SectionId.FUNCTION, SectionId.CODE),
            (SectionId.DATA_COUNT, SectionId.DATA),
        ):
            has_both_sections = declaring_id in self.standard and counted_id in self.standard
            if has_both_sections and self.count_entries(declaring_id) != self.count_entries(
                counted_id
            ):
                raise MalformedInputError(
                    f"the {counted_id.name.lower()} section's entry count is not the declared count"
                )

    def _read_names(self) -> dict[int, dict[int, bytes]]:
        """Return the names of functions, globals and data segments, by subsection id and then
        by index.
        """
        names: dict[int, dict[int, bytes]] = {
            FUNCTION_NAMES: {},
            GLOBAL_NAMES: {},
            SEGMENT_NAMES: {},
        }
        if b"name" not in self.custom_by_name:
            return names
        for kind, subsection in iterate_sections(Cursor(self.custom_by_name[b"name"])):
            if kind in names:
                cursor = Cursor(subsection)
                count = cursor.read_uleb()
                names[kind] = {cursor.read_uleb(): cursor.read_sized_string() for _ in range(count)}
                _require_end(cursor, "a list of names")
                if len(names[kind]) != count:
                    raise MalformedInputError(
                        "the name section has a duplicate index", subsection.start
                    )
        if max(names[SEGMENT_NAMES], default=0) > len(self.segments):
            raise MalformedInputError("the name section names a data segment that does not exist")
        return names

    def find_linking_subsection(self, subsection_id: int) -> Cursor | None:
        """Return a cursor for `subsection_id` in the `linking` section, or None if it is absent."""
        if self.linked:
            return None
        cursor = Cursor(self.custom_by_name[b"linking"])
        cursor.read_uleb()  # its version
        return next(
            (
                Cursor(subsection)
                for kind, subsection in iterate_sections(cursor)
                if kind == subsection_id
            ),
            None,
        )
