"""Find the direct calls between the functions of a linked x86-64 ELF file."""

from collections import Counter

import numpy as np

from covlint.containers.elf.tables import SHF_EXECINSTR, SHT_SYMTAB, Elf
from covlint.containers.view import View
from covlint.support.arrays import Ints, iterate_rows

ARCH = "x86_64"
STT_FUNC = 2
CALL_OPCODE = 0xE8  # followed by a 32-bit displacement
DISPLACEMENT = np.dtype("<i4")
# Only a weak or inline function keeps the symbol of its counters.
COUNTER_SYMBOL_PREFIX = b"__profc_"


class DirectCalls:
    """The machine code of the functions that have a symbol whose name is unique and not weak."""

    def __init__(self, view: View, counter_addresses: range) -> None:
        self._elf, self._counter_addresses = Elf(view), counter_addresses
        self._sections = list(self._elf.find_sections_by_flag(SHF_EXECINSTR))
        symbols = self._elf.read_symbols(SHT_SYMTAB)
        rows = symbols.rows[(symbols.rows["info"] & 0xF == STT_FUNC) & (symbols.rows["size"] > 0)]
        names = list(symbols.strings.read_strings(rows["name"].tolist()))
        name_counts = Counter(names)
        for name, _ in symbols.select_defined().iterate_symbols(COUNTER_SYMBOL_PREFIX):
            name_counts[name.removeprefix(COUNTER_SYMBOL_PREFIX)] = 0
        extents = iterate_rows(rows["value"], rows["size"])
        self._functions = {
            name: range(address, address + size)
            for name, (address, size) in zip(names, extents, strict=True)
            if name_counts[name] == 1
        }

    def _read_code(self, function: range) -> bytes:
        for section in self._sections:
            if (
                section.address <= function.start
                and function.stop <= section.address + section.size
            ):
                return self._elf.read_contents(section).read_bytes(
                    function.start - section.address, len(function), "a function"
                )
        return b""

    def _decode_targets(self, function: range) -> tuple[Ints, Ints]:
        """Return each byte of `function`, and the target if a displacement follows that byte."""
        code = self._read_code(function)
        count = max(len(code) - DISPLACEMENT.itemsize, 0)
        displacements = np.ndarray(count, DISPLACEMENT, code, min(1, count), (1,))
        ends = function.start + 1 + DISPLACEMENT.itemsize + np.arange(count)
        return np.frombuffer(code, np.uint8, count).astype(np.int64), ends + displacements

    def count_instrumented_calls(self, caller: bytes, callee: bytes) -> int:
        """Return the number of `call` instructions in `caller` whose target is `callee`.

        Return 0 if the code of `callee` refers to no profile counter.
        """
        if caller not in self._functions or callee not in self._functions:
            return 0
        _, references = self._decode_targets(self._functions[callee])
        counters = self._counter_addresses
        if not ((references >= counters.start) & (references < counters.stop)).any():
            return 0
        opcodes, targets = self._decode_targets(self._functions[caller])
        is_call = (opcodes == CALL_OPCODE) & (targets == self._functions[callee].start)
        return int(np.count_nonzero(is_call))
