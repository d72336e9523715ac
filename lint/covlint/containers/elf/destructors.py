"""Find the functions that a linked ELF file runs at exit."""

import re
from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covlint.containers.elf.tables import (
    SHF_EXECINSTR,
    SHT_DYNSYM,
    SHT_RELA,
    SHT_SYMTAB,
    STT_FILE,
    Elf,
    ElfSectionHeader,
    ElfSymbols,
)
from covlint.support.arrays import Hashes, Ints, Mask, iterate_rows

SHT_INIT_ARRAY, SHT_FINI_ARRAY = 14, 15
STT_FUNC, STB_LOCAL = 2, 0
MAX_RELOCATION_SECTIONS = 8
# x86-64 opcodes that a 32-bit operand follows. The first two have a relative address.
CALL, LOAD_ADDRESS_TO_RDI = b"\xe8", b"\x48\x8d\x3d"
MOVE_TO_RDI_OPCODES = (b"\xbf", b"\x48\xc7\xc7")
OPERAND_SIZE = 4
VARIABLE_INITIALIZER_PREFIX = b"__cxx_global_var_init"


def _read_entries(elf: Elf, array: ElfSectionHeader) -> Hashes:
    """Return the addresses in the section `array`. lld stores them only in its relocations."""
    word = elf.layouts.word
    entries = elf.view.read_array(word, array.offset, array.size // word.itemsize, "an array")
    addresses = [entries.astype(np.uint64)]
    symbol_values = np.append(elf.read_symbols(SHT_DYNSYM).rows["value"], np.uint64(0))
    rela = np.dtype([("offset", word), ("info", word), ("addend", word)])
    for section in elf.find_sections_by_type(SHT_RELA)[:MAX_RELOCATION_SECTIONS]:
        rows = elf.view.read_array(rela, section.offset, section.size // rela.itemsize, "RELA")
        rows = rows[rows["offset"] - word.type(array.address) < array.size]
        symbol_indexes = (rows["info"] >> (32 if word.itemsize == 8 else 8)).astype(np.intp)
        addresses.append(symbol_values.take(symbol_indexes, mode="clip") + rows["addend"])
    return np.concatenate(addresses)


def _mark_functions(symbols: ElfSymbols, addresses: Hashes | Ints) -> Mask:
    rows = symbols.rows
    is_function = (rows["info"] & 0xF == STT_FUNC) & (rows["section"] != 0)
    return np.asarray(is_function & np.isin(rows["value"], addresses.astype(np.uint64)))


def _read_profile_names(symbols: ElfSymbols, is_selected: Mask) -> tuple[bytes, ...]:
    """Return the profile names of the selected symbols. That of a local one is `FILE:SYMBOL`."""
    name_offsets, info = symbols.rows["name"], symbols.rows["info"]
    rows = np.flatnonzero(is_selected)
    # The STT_FILE symbol of a unit precedes its local symbols. Row 0 is the null symbol.
    file_rows = np.append(0, np.flatnonzero(info & 0xF == STT_FILE))
    file_rows = file_rows[file_rows.searchsorted(rows, "right") - 1]
    read_name = symbols.strings.read_name
    return tuple(
        (read_name(file_offset) + b":" if binding == STB_LOCAL else b"") + read_name(offset)
        for offset, file_offset, binding in iterate_rows(
            name_offsets[rows], name_offsets[file_rows], info[rows] >> 4
        )
    )


def read_destructor_names(elf: Elf) -> tuple[bytes, ...]:
    """Return the profile names of the functions in `.fini_array`.

    The result is empty if the file has no symbol table, or if the array has only the one entry of
    the C runtime.
    """
    array = next(iter(elf.find_sections_by_type(SHT_FINI_ARRAY)), None)
    if array is None or array.size <= elf.pointer_size:
        return ()
    symbols = elf.read_symbols(SHT_SYMTAB)
    return _read_profile_names(symbols, _mark_functions(symbols, _read_entries(elf, array)))


def _find_operands(elf: Elf, functions: NDArray[Any], opcode: bytes) -> tuple[Ints, Ints]:
    """Return the operand and the end address of each `opcode` in the symbols `functions`.

    The code is not disassembled, so some matches are parts of other instructions.
    """
    operands, end_addresses = [], []
    pattern = re.compile(b"(?=%s(.{%d}))" % (re.escape(opcode), OPERAND_SIZE), re.DOTALL)
    extents = sorted(set(iterate_rows(functions["value"], functions["size"])))
    for section in elf.find_sections_by_flag(SHF_EXECINSTR):
        next_address = section.address  # overlapping symbols must not multiply the work
        for address, size in extents[bisect_left(extents, (section.address,)) :]:
            if address + size > section.address + section.size:
                break
            if address >= next_address:
                offset, next_address = address - section.address, address + size
                code = elf.read_contents(section).read_bytes(offset, size, "a function")
                for match in pattern.finditer(code):
                    operands.append(int.from_bytes(match[1], "little", signed=True))
                    end_addresses.append(address + match.end(1))
    return np.array(operands, np.int64), np.array(end_addresses, np.uint64).view(np.int64)


def read_initializer_argument_names(elf: Elf) -> tuple[bytes, ...]:
    """Return the profile names of the functions whose address a global initializer passes.

    This is how it registers the destructor of a global C++ object with `__cxa_atexit`. `elf` is
    for x86-64. The initializers of `thread_local` objects are not reached from `.init_array`.
    """
    array = next(iter(elf.find_sections_by_type(SHT_INIT_ARRAY)), None)
    if array is None:
        return ()
    symbols = elf.read_symbols(SHT_SYMTAB)
    initializers = symbols.rows[_mark_functions(symbols, _read_entries(elf, array))]
    # Without optimization, each variable has an initializer, which that of its unit calls.
    callees = symbols.rows[
        _mark_functions(symbols, np.add(*_find_operands(elf, initializers, CALL)))
    ]
    callee_names = symbols.strings.read_strings(callees["name"].tolist())
    is_initializer = [name.startswith(VARIABLE_INITIALIZER_PREFIX) for name in callee_names]
    initializers = np.concatenate((initializers, callees[np.array(is_initializer, bool)]))
    addresses = [
        np.add(*_find_operands(elf, initializers, LOAD_ADDRESS_TO_RDI)),
        *(_find_operands(elf, initializers, opcode)[0] for opcode in MOVE_TO_RDI_OPCODES),
    ]
    return _read_profile_names(symbols, _mark_functions(symbols, np.concatenate(addresses)))
