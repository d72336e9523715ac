"""The headers of a COFF object or PE image, read by lief and checked as LLVM checks them."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import lief

from covlint.containers.lief_input import check_overlap_limit, make_unreadable_error
from covlint.containers.view import SHORT_NAME_LENGTH, MalformedInputError, View
from covlint.support.escaping import decode_text

Directory = lief.PE.DataDirectory.TYPES

# The fields of a section header that give the size and offset of its contents and relocations.
SECTION_RANGES = struct.Struct("<16xIII4xH6x")
RELOCATION_SIZE = 10
MAX_PE_HEADER_SIZE = 264
DEBUG_ENTRY_SIZE = 28
POINTER_SIZE_BY_MAGIC = frozendict({0x10B: 4, 0x20B: 8})
BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
# The tables of a PE image that LLVM locates when it opens the file.
LOCATED_TABLES = frozendict(
    {
        Directory.EXPORT_TABLE: "the export table",
        Directory.IMPORT_TABLE: "the import table",
        Directory.BASE_RELOCATION_TABLE: "the base relocation table",
        Directory.DEBUG_DIR: "the debug table",
        Directory.TLS_TABLE: "the tls table",
        Directory.LOAD_CONFIG_TABLE: "the load configuration table",
        Directory.DELAY_IMPORT_DESCRIPTOR: "the delay import table",
    }
)


class CoffSectionHeader(NamedTuple):
    name: bytes  # up to any `$`
    memory_size: int
    address: int
    padded_size: int
    offset: int
    flags: int
    size: int  # of the contents in the file, without padding


class CoffSymbol(NamedTuple):
    name: bytes
    value: int
    section: int  # one-based section index
    storage_class: int
    auxiliary: bytes


def _parse_image(raw_bytes: bytes, with_tables: bool) -> lief.PE.Binary | None:
    config = lief.PE.ParserConfig()
    config.parse_imports = config.parse_exports = with_tables
    config.parse_reloc = config.parse_rsrc = config.parse_signature = False
    return lief.PE.parse(raw_bytes, config)


class Coff:
    def __init__(self, view: View) -> None:
        self.view = view
        self.linked = view.read_prefix(2) == b"MZ"
        self._symbol_size = 18
        if view.read_prefix(4) == b"\0\0\xff\xff":
            header = view.unpack_struct("<6xH36xIII", 0, "the bigobj header")
            self.machine, count, self._symbols_offset, self._symbol_count = header
            offset, table_offset, self.flags, self._symbol_size = 0, 56, 0, 20
        else:
            offset = view.unpack_struct("<I", 0x3C, "the DOS header")[0] + 4 if self.linked else 0
            header = view.unpack_struct("<HH4xIIHH", offset, "the COFF header")
            (
                self.machine,
                count,
                self._symbols_offset,
                self._symbol_count,
                optional_header_size,
                self.flags,
            ) = header
            table_offset = offset + 20 + optional_header_size
        # LLVM ignores an invalid symbol table unless a section name refers to the string table.
        self.symbol_table_defect: str | None = None
        try:
            self.strings = self._read_strings()
        except MalformedInputError as error:
            self.strings = view.clip_view(0, 0)
            self.symbol_table_defect = str(error) if self._symbol_count else None
        self._table = view.read_bytes(
            table_offset, count * SECTION_RANGES.size, "the section table"
        )
        headers_end = table_offset + len(self._table)
        parsed: lief.PE.Binary | lief.COFF.Binary | None
        if self.linked:
            self._check_pe_header(offset + 20)
            headers = self._read_lief_input(max(headers_end, offset + MAX_PE_HEADER_SIZE))
            parsed = _parse_image(headers, with_tables=False)
        else:
            parsed = lief.COFF.parse(self._read_lief_input(headers_end))
        if parsed is None or len(parsed.sections) != count:
            raise make_unreadable_error("section table")
        self.sections = [self._convert_section(section) for section in parsed.sections]
        self.directories: dict[Directory, View] = {}  # each extends to the end of the file
        if isinstance(parsed, lief.PE.Binary):
            self._check_directories(parsed)

    def _read_lief_input(self, end: int) -> bytes:
        """Return the first `end` bytes of the file. lief copies all of its input."""
        rows = list(SECTION_RANGES.iter_unpack(self._table))
        ranges = [(offset, size) for size, offset, _, _ in rows if offset]
        ranges += [(offset, count * RELOCATION_SIZE) for _, _, offset, count in rows]
        check_overlap_limit(ranges, end)
        return self.view.read_prefix(end)

    def parse_image(self) -> lief.PE.Binary:
        """Parse the image with imports and exports, omitting the debug sections, which are most
        of a file.
        """
        loaded_sections = (
            section for section in self.sections if not section.name.startswith(b".debug")
        )
        end = max(
            (section.offset + section.padded_size for section in loaded_sections),
            default=self.view.size,
        )
        image = _parse_image(self._read_lief_input(min(end, self.view.size)), with_tables=True)
        if image is None:
            raise make_unreadable_error("imports")
        return image

    def _read_strings(self) -> View:
        """Return the string table, or an empty view if the file has no symbol table."""
        if not self._symbols_offset:
            return self.view.clip_view(0, 0)
        offset = self._symbols_offset + self._symbol_count * self._symbol_size
        size = max(self.view.unpack_struct("<I", offset, "the string table")[0], 4)
        strings = self.view.read_view(offset, size, "the string table")
        if size > 4 and strings.read_bytes(size - 1, 1, "the string table") != b"\0":
            raise MalformedInputError("the string table is not null-terminated", strings.start)
        return strings

    def _read_long_name(self, reference: bytes) -> bytes:
        """Return the name for `reference`: `/` and a decimal string table offset, or `//` and a
        base 64 offset.
        """
        offset = -1
        if reference[1:].isdigit():
            offset = int(reference[1:])
        elif reference.startswith(b"//") and all(digit in BASE64 for digit in reference[2:]):
            offset = sum(BASE64.index(digit) * 64**i for i, digit in enumerate(reference[:1:-1]))
        if self.strings.size <= 4 or not 0 <= offset < self.strings.size:
            raise MalformedInputError(
                f"section name offset {offset} is outside the string table of "
                f"{self.strings.size:,} bytes, "
                "or the table is truncated"
            )
        return self.strings.read_name(offset, SHORT_NAME_LENGTH)

    def _convert_section(self, section: lief.PE.Section | lief.COFF.Section) -> CoffSectionHeader:
        name = section.fullname.partition(b"\0")[0]
        name = (self._read_long_name(name) if name.startswith(b"/") else name).partition(b"$")[0]
        offset, padded_size = section.pointerto_raw_data, section.sizeof_raw_data
        size = min(padded_size, section.virtual_size) if self.linked else padded_size
        return CoffSectionHeader(
            name=name,
            memory_size=section.virtual_size,
            address=section.virtual_address,
            padded_size=padded_size,
            offset=offset,
            flags=section.characteristics,
            size=size if offset else 0,
        )

    def _check_pe_header(self, offset: int) -> None:
        (magic,) = self.view.unpack_struct("<H", offset, "the PE header")
        if magic not in POINTER_SIZE_BY_MAGIC:
            raise MalformedInputError(
                f"the PE header has magic {magic:#x}, expected 0x10b or 0x20b",
                self.view.start + offset,
            )
        self.pointer_size = POINTER_SIZE_BY_MAGIC[magic]
        offset += 80 + 4 * self.pointer_size
        (count,) = self.view.unpack_struct("<I", offset - 4, "the PE header")
        self.view.check_range(offset, 8 * count, "the PE header")

    def _check_directories(self, image: lief.PE.Binary) -> None:
        for directory, description in LOCATED_TABLES.items():
            table = image.data_directory(directory)
            if directory.value >= image.optional_header.numberof_rva_and_size or not (
                table and table.rva
            ):
                continue
            if (directory is Directory.DEBUG_DIR and table.size % DEBUG_ENTRY_SIZE) or (
                directory is Directory.TLS_TABLE and table.size != 8 + 4 * self.pointer_size
            ):
                raise MalformedInputError(f"{description} has invalid size {table.size}")
            if remainder := self.read_at_address(table.rva, description):
                self.view.check_range(remainder.start - self.view.start, table.size, description)
                self.directories[directory] = remainder

    def read_at_address(self, address: int, description: str) -> View | None:
        """Return the file from the virtual `address` to its end, or None if those bytes were
        stripped.
        """
        for section in self.sections:
            if 0 <= (relative_address := address - section.address) < section.memory_size:
                if relative_address >= section.padded_size:
                    return None
                offset = section.offset + relative_address
                return self.view.read_view(offset, max(self.view.size - offset, 0), description)
        raise MalformedInputError(f"{description} at address {address:#x} is in no section")

    def read_contents(self, section: CoffSectionHeader) -> View:
        offset = section.offset if section.size else 0
        return self.view.read_view(offset, section.size, f"the section {decode_text(section.name)}")

    def read_symbols(self) -> Iterator[CoffSymbol]:
        if not self.strings.size:
            return
        size = self._symbol_size
        table = self.view.read_bytes(
            self._symbols_offset, self._symbol_count * size, "the symbol table"
        )
        row = struct.Struct("<8sIi2xBB" if size == 20 else "<8sIH2xBB")
        offset = 0
        while offset < len(table):
            name, value, section, storage_class, auxiliary_count = row.unpack_from(table, offset)
            if name.startswith(bytes(4)):
                name = self.strings.read_string(int.from_bytes(name[4:], "little"))
            auxiliary = table[offset + size : offset + size + auxiliary_count * size]
            yield CoffSymbol(name.rstrip(b"\0"), value, section, storage_class, auxiliary)
            offset += size + auxiliary_count * size
