"""How an ELF file was linked to the profile runtime."""

from collections.abc import Collection, Mapping

import numpy as np

from covlint.containers import runtime
from covlint.containers.elf.tables import SHF_EXECINSTR, SHT_DYNSYM, SHT_SYMTAB, Elf
from covlint.containers.machines import get_elf_arch
from covlint.containers.view import View

# `std::rt::lang_start`, in either mangling. Only a Rust program instantiates it.
RUST_ENTRY_POINT = b"3std2rt10lang_start"
# x86-64 `mov` or `add` from a RIP-relative address: REX.W, opcode, ModRM and displacement.
LOAD = np.dtype([("prefix", "u1"), ("opcode", "u1"), ("modrm", "u1"), ("displacement", "<i4")])
MOV_OPCODE, ADD_OPCODE = 0x8B, 0x03
# The objects that follow the runtime on the link line follow its code too.
BIAS_SEARCH_SIZE = 256 << 10


def exports_hook(elf: Elf) -> bool:
    """Return whether the dynamic symbols define the symbol that pulls in the runtime."""
    symbols = elf.read_symbols(SHT_DYNSYM)
    if symbols.strings.find_bytes(runtime.RUNTIME_HOOK) < 0:
        return False
    return runtime.RUNTIME_HOOK in symbols.select_defined().find_by_prefix(runtime.RUNTIME_HOOK)


def has_undefined_hook(elf: Elf, table_type: int) -> bool:
    """Return whether the symbol table of `table_type` has the hook as an undefined symbol."""
    undefined = elf.read_symbols(table_type).select_imported()
    return runtime.RUNTIME_HOOK in undefined.find_by_prefix(runtime.RUNTIME_HOOK)


def has_rust_entry_point(elf: Elf) -> bool:
    return elf.read_symbols(SHT_SYMTAB).strings.find_bytes(RUST_ENTRY_POINT) >= 0


def _find_code_after(elf: Elf, addresses: Collection[int]) -> tuple[View, int] | None:
    """Return the code from the last function of `addresses`, and its address; None if none is."""
    for section in elf.find_sections_by_flag(SHF_EXECINSTR):
        offsets = (address - section.address for address in addresses)
        start = max((offset for offset in offsets if 0 <= offset < section.size), default=None)
        if start is not None:
            code = elf.read_contents(section).clip_view(start, BIAS_SEARCH_SIZE)
            return code, section.address + start
    return None


def _contains_load(code: View, code_address: int, variable_address: int) -> bool:
    """Return whether the x86-64 `code` has an instruction that loads `variable_address`."""
    if code.size < LOAD.itemsize:
        return False
    candidates = np.ndarray(code.size - LOAD.itemsize + 1, LOAD, code.data, code.start, (1,))
    offsets = np.flatnonzero(candidates["modrm"] & 0xC7 == 0x05)
    targets = offsets + LOAD.itemsize + candidates["displacement"][offsets]
    loads = candidates[offsets[targets == variable_address - code_address]].tolist()
    return any(
        prefix & 0xFB == 0x48 and opcode in (MOV_OPCODE, ADD_OPCODE) for prefix, opcode, *_ in loads
    )


def loads_default_bias(elf: Elf, symbols: Mapping[bytes, int]) -> bool:
    """Return whether code after the runtime relocates its counters by the runtime's default bias.

    `symbols` has the runtime's variables, and some of its functions. Only x86-64 code is decoded.
    """
    bias = symbols.get(runtime.DEFAULT_BIAS)
    is_x86_64 = get_elf_arch(elf.machine, elf.pointer_size, elf.byte_order) == "x86_64"
    if bias is None or symbols.get(runtime.BIAS) != bias or not is_x86_64:
        return False
    # Finding the last function of the runtime requires all names, so first search a larger range.
    if (code := _find_code_after(elf, symbols.values())) and not _contains_load(*code, bias):
        return False
    all_symbols = elf.read_symbols(SHT_SYMTAB).select_defined().find_by_prefix(runtime.PREFIX)
    code = _find_code_after(elf, all_symbols.values())
    return code is not None and _contains_load(*code, bias)
