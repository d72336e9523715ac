"""LLVM's validation of Mach-O load commands. lief only receives commands that pass it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import lief

from covlint.containers.layout import ClaimedRanges
from covlint.containers.lief_input import check_overlap_limit
from covlint.containers.view import MalformedInputError, View
from covlint.support.escaping import decode_text

CommandType = lief.MachO.LoadCommand.TYPE

MH_OBJECT, MH_EXECUTE, MH_CORE, MH_DYLIB, MH_DYLIB_STUB, MH_DSYM = 1, 2, 4, 6, 9, 10
MAX_FILE_TYPE = 12
ZERO_FILLED = (0x1, 0x12)  # S_ZEROFILL and S_THREAD_LOCAL_ZEROFILL
RELOCATION_SIZE = 8


COMMANDS = frozendict({command_type.value: command_type for command_type in CommandType})
OBSOLETE_COMMANDS = (0x3, 0x6, 0x7, 0x8, 0x9, 0xA, 0x10, 0x17)
NEEDS_LIBRARY = (
    CommandType.LOAD_DYLIB,
    CommandType.LOAD_WEAK_DYLIB,
    CommandType.LAZY_LOAD_DYLIB,
    CommandType.REEXPORT_DYLIB,
    CommandType.LOAD_UPWARD_DYLIB,
)
# Command that ends in a name -> the size of the fields before the name.
MIN_NAME_OFFSETS = frozendict(
    dict.fromkeys((*NEEDS_LIBRARY, CommandType.ID_DYLIB), 24)
    | dict.fromkeys(
        (
            CommandType.RPATH,
            CommandType.LOAD_DYLINKER,
            CommandType.ID_DYLINKER,
            CommandType.DYLD_ENVIRONMENT,
        ),
        12,
    )
)
# Command that is a list of (offset, size) pairs -> the number of pairs.
RANGE_COUNTS = frozendict(
    {
        CommandType.DYLD_INFO: 5,
        CommandType.DYLD_INFO_ONLY: 5,
        CommandType.CODE_SIGNATURE: 1,
        CommandType.SEGMENT_SPLIT_INFO: 1,
        CommandType.FUNCTION_STARTS: 1,
        CommandType.DATA_IN_CODE: 1,
        CommandType.DYLIB_CODE_SIGN_DRS: 1,
        CommandType.LINKER_OPTIMIZATION_HINT: 1,
        CommandType.DYLD_EXPORTS_TRIE: 1,
        CommandType.DYLD_CHAINED_FIXUPS: 1,
    }
)
# Command -> its required size. Each of these commands may occur only once.
FIXED_SIZES = frozendict(
    {command_type: 8 + 8 * count for command_type, count in RANGE_COUNTS.items()}
    | {
        CommandType.SYMTAB: 24,
        CommandType.DYSYMTAB: 80,
        CommandType.UUID: 24,
        CommandType.MAIN: 24,
        CommandType.SOURCE_VERSION: 16,
        CommandType.VERSION_MIN_MACOSX: 16,
        CommandType.VERSION_MIN_IPHONEOS: 16,
        CommandType.VERSION_MIN_TVOS: 16,
        CommandType.VERSION_MIN_WATCHOS: 16,
    }
)


class _SegmentCommand(NamedTuple):
    address: int
    memory_size: int
    offset: int
    size: int
    section_count: int


class _SectionEntry(NamedTuple):
    name: bytes
    address: int
    size: int
    offset: int
    relocations_offset: int
    relocation_count: int
    flags: int


class CheckedHeaders:
    """The validated header and load commands.

    Raises MalformedInputError if llvm-cov rejects them.
    """

    def __init__(self, view: View) -> None:
        self.view = view
        magic = view.read_bytes(0, 4, "the Mach-O header")
        self.byte_order = ">" if magic[0] == 0xFE else "<"
        self.pointer_size = 8 if 0xCF in magic else 4
        header = view.unpack_struct(f"{self.byte_order}5I", 4, "the Mach-O header")
        self.cpu, self.cpu_subtype, self.file_type, self.command_count, commands_size = header
        if not MH_OBJECT <= self.file_type <= MAX_FILE_TYPE:
            raise MalformedInputError(
                f"the Mach-O header has unknown file type {self.file_type}", view.start + 12
            )
        self._layout = ClaimedRanges(view)
        self.commands_view = self._layout.claim_range(
            0, 24 + self.pointer_size + commands_size, "the list of load commands"
        )
        self._unique_commands: dict[CommandType, View] = {}  # the commands that occur at most once
        self._segment_ranges: list[tuple[int, int]] = []
        install_name_count = 0
        for command_number, command in self._iterate_commands(self.command_count):
            if command_number in OBSOLETE_COMMANDS:
                raise MalformedInputError(
                    f"load command {command_number:#x} is obsolete", command.start
                )
            if command_number in COMMANDS:
                self._check_command(COMMANDS[command_number], command)
            install_name_count += command_number == CommandType.ID_DYLIB.value
        self._check_symbols()
        self._layout.require_no_overlap()
        if install_name_count != (self.file_type in (MH_DYLIB, MH_DYLIB_STUB)):
            raise MalformedInputError(
                f"the file has {install_name_count} install names; expected 1 in a library, else 0"
            )
        check_overlap_limit(self._segment_ranges, self.commands_view.size)

    def _iterate_commands(self, count: int) -> Iterator[tuple[int, View]]:
        offset = 24 + self.pointer_size
        for _ in range(count):
            if offset + 8 > self.commands_view.size:
                raise MalformedInputError(
                    f"the Mach-O header declares {count} load commands, but fewer are present"
                )
            command_type, size = self.view.unpack_struct(
                f"{self.byte_order}II", offset, "a load command"
            )
            if size < 8 or size % (4 if self.file_type == MH_CORE else self.pointer_size):
                raise MalformedInputError(
                    f"a load command has invalid size {size}", self.view.start + offset
                )
            yield command_type, self.view.read_view(offset, size, "a load command")
            offset += size

    def _unpack_fields(self, command: View, layout: str, offset: int = 8) -> tuple[Any, ...]:
        try:
            return command.unpack_struct(self.byte_order + layout, offset, "a load command")
        except MalformedInputError:
            raise MalformedInputError(
                f"a load command of {command.size} bytes is too short", command.start
            ) from None

    def _check_command(self, command_type: CommandType, command: View) -> None:
        if command_type in FIXED_SIZES:
            if command.size != FIXED_SIZES[command_type] or command_type in self._unique_commands:
                message = f"the command LC_{command_type.name} is repeated or has an invalid size"
                raise MalformedInputError(message, command.start)
            self._unique_commands[command_type] = command
            for index in range(RANGE_COUNTS.get(command_type, 0)):
                offset, size = self._unpack_fields(command, "II", 8 + 8 * index)
                self._layout.claim_range(offset, size, f"the data of LC_{command_type.name}")
        elif command_type in (CommandType.SEGMENT, CommandType.SEGMENT_64):
            self._check_segment(command, "Q" if command_type == CommandType.SEGMENT_64 else "I")
        elif command_type in MIN_NAME_OFFSETS:
            (offset,) = self._unpack_fields(command, "I")
            if offset < MIN_NAME_OFFSETS[command_type] or command.find_bytes(b"\0", offset) < 0:
                raise MalformedInputError(
                    f"a load command's name at offset {offset} is outside the command",
                    command.start,
                )
        elif command_type == CommandType.BUILD_VERSION:
            (tool_count,) = self._unpack_fields(command, "12xI")
            if command.size != 24 + 8 * tool_count:
                raise MalformedInputError(
                    f"the command LC_BUILD_VERSION has invalid size {command.size}", command.start
                )

    def _check_segment(self, command: View, word: str) -> None:
        segment = _SegmentCommand(*self._unpack_fields(command, f"16x4{word}8xI4x"))
        self.view.check_range(segment.offset, segment.size, "a segment")
        self._segment_ranges.append((segment.offset, segment.size))
        if segment.size > segment.memory_size > 0:
            raise MalformedInputError(
                f"a segment is larger in the file ({segment.size:,} bytes) than in memory "
                f"({segment.memory_size:,} bytes)",
                command.start,
            )
        first_offset, row_size, reserved = (72, 80, 12) if word == "Q" else (56, 68, 8)
        for index in range(segment.section_count):
            offset = first_offset + index * row_size
            name, *fields = self._unpack_fields(command, f"16s16x2{word}I4x3I{reserved}x", offset)
            section = _SectionEntry(name.partition(b"\0")[0], *fields)
            self._check_section(section, segment)

    def _check_section(self, section: _SectionEntry, segment: _SegmentCommand) -> None:
        description = f"the section {decode_text(section.name)}"
        relocations_size = section.relocation_count * RELOCATION_SIZE
        self._layout.claim_range(
            section.relocations_offset, relocations_size, f"the relocations of {description}"
        )
        file_has_contents = self.file_type not in (MH_DSYM, MH_DYLIB_STUB)
        has_contents = file_has_contents and section.flags not in ZERO_FILLED
        if has_contents:
            self._layout.claim_range(section.offset, section.size, description)
        starts_before_segment = file_has_contents and section.address < segment.address
        ends_after_segment = (
            0 < segment.memory_size < section.address + section.size - segment.address
        )
        is_too_large = has_contents and section.size > segment.size
        if section.size and (starts_before_segment or ends_after_segment or is_too_large):
            raise MalformedInputError(f"{description} is outside its segment")

    def _check_symbols(self) -> None:
        command = self._unique_commands.get(CommandType.SYMTAB)
        offset, count, strings_offset, strings_size = (
            self._unpack_fields(command, "4I") if command else (0,) * 4
        )
        self._layout.claim_range(offset, count * (8 + self.pointer_size), "the symbol table")
        self._layout.claim_range(strings_offset, strings_size, "the string table")
        self._check_dynamic_symbols(count)

    def _check_dynamic_symbols(self, symbol_count: int) -> None:
        command = self._unique_commands.get(CommandType.DYSYMTAB)
        if command is None:
            return
        fields = self._unpack_fields(command, "18I")
        pairs = list(zip(fields[::2], fields[1::2], strict=True))
        groups, tables = pairs[:3], pairs[3:]
        is_out_of_range = any(count and first + count > symbol_count for first, count in groups)
        if is_out_of_range or CommandType.SYMTAB not in self._unique_commands:
            raise MalformedInputError(
                "the dynamic symbols are outside the symbol table", command.start
            )
        row_sizes = (8, 48 + self.pointer_size, 4, 4, RELOCATION_SIZE, RELOCATION_SIZE)
        for (offset, count), row_size in zip(tables, row_sizes, strict=True):
            self._layout.claim_range(offset, count * row_size, "a table of dynamic symbols")
