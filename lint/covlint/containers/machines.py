"""Architecture names for the machine numbers of each container format."""

import re

# `e_machine` -> the little-endian and big-endian names. `{bits}` is the file's class.
ELF_MACHINES = frozendict(
    {
        2: ("sparcel", "sparc"),
        3: ("i386",) * 2,
        4: ("m68k",) * 2,
        6: ("i386",) * 2,
        18: ("sparcel", "sparc"),
        20: ("ppcle", "ppc"),
        21: ("ppc64le", "ppc64"),
        22: ("s390x",) * 2,
        40: ("arm",) * 2,
        43: ("sparcv9",) * 2,
        62: ("x86_64",) * 2,
        83: ("avr",) * 2,
        94: ("xtensa",) * 2,
        105: ("msp430",) * 2,
        164: ("hexagon",) * 2,
        183: ("arm64", "aarch64_be"),
        243: ("riscv{bits}",) * 2,
        244: ("lanai",) * 2,
        247: ("bpfel", "bpfeb"),
        251: ("ve",) * 2,
        252: ("csky",) * 2,
        258: ("loongarch{bits}",) * 2,
    }
)
EM_MIPS = 8
ELF_MACHINES_OF_16_BITS = (83, 105)

MACHO_CPUS = frozendict(
    {
        7: "i386",
        0x01000007: "x86_64",
        12: "arm",
        0x0100000C: "arm64",
        0x0200000C: "arm64_32",
        18: "ppc",
        0x01000012: "ppc64",
    }
)
# Only these subtypes can be selected from a universal binary.
MACHO_SUBTYPES = frozendict(
    {
        "i386": {3: "i386"},
        "x86_64": {3: "x86_64", 8: "x86_64h"},
        "arm": {5: "armv4t", 6: "armv6", 7: "armv5e", 8: "xscale", 9: "armv7", 11: "armv7s"}
        | {12: "armv7k", 14: "armv6m", 15: "armv7m", 16: "armv7em"},
        "arm64": {0: "arm64", 2: "arm64e"},
        "arm64_32": {1: "arm64_32"},
        "ppc": {0: "ppc"},
        "ppc64": {0: "ppc64"},
    }
)
SUBTYPE_MASK = 0xFFFFFF  # the top byte contains capability flags

# The machine types that LLVM recognizes. An empty string means that LLVM has no name for it.
COFF_MACHINES = frozendict(
    {
        0x014C: "i386",
        0x0166: "mipsel",
        0x0184: "",
        0x01C4: "thumb",
        0x01F0: "",
        0x0268: "",
        0x0284: "",
        0x0290: "",
        0x8664: "x86_64",
        0xA641: "arm64ec",
        0xA64E: "arm64x",
        0xAA64: "arm64",
    }
)
COFF_MACHINES_OF_64_BITS = (0x8664, 0xA641, 0xA64E, 0xAA64)

# Family name -> a regex for its aliases. The first match applies.
FAMILIES = frozendict(
    {
        "i386": r"i[3-9]86",
        "x86_64": r"amd64|x86_64h",
        "arm64": r"aarch64|arm64(e|ec|x)",
        "arm64_32": r"aarch64_32",
        "armeb": r"(arm|thumb|xscale)(eb.*|.*eb)",
        "thumb": r"thumbv\d.*|armv6s?m",
        "arm": r"armv\d.*|xscale",
        "ppc": r"powerpc|powerpcspe|ppc32",
        "ppcle": r"powerpcle|ppc32le",
        "ppc64": r"powerpc64|ppu",
        "ppc64le": r"powerpc64le",
        "mips": r"mips(eb|allegrex|isa32r6|r6)",
        "mipsel": r"mips(allegrex|isa32r6|r6)el",
        "mips64": r"mips(64eb|n32|isa64r6|64r6|n32r6)",
        "mips64el": r"mips(n32|isa64r6|64r6|n32r6)el",
        "s390x": r"systemz",
        "sparcv9": r"sparc64",
        "bpfel": r"bpf|bpf_le",
        "bpfeb": r"bpf_be",
    }
)


def get_elf_arch(machine: int, pointer_size: int, byte_order: str) -> str:
    is_big_endian = byte_order == ">"
    if machine == EM_MIPS:
        return ("mips64" if pointer_size == 8 else "mips") + ("" if is_big_endian else "el")
    return ELF_MACHINES.get(machine, ("", ""))[is_big_endian].format(bits=8 * pointer_size)


def get_macho_arch(cpu: int, subtype: int) -> str:
    name = MACHO_CPUS.get(cpu, "")
    return MACHO_SUBTYPES.get(name, {}).get(subtype & SUBTYPE_MASK, name)


def get_slice_name(cpu: int, subtype: int) -> str:
    """Return the name by which `--arch` selects a slice, or a numeric name if it has none."""
    subtypes = MACHO_SUBTYPES.get(MACHO_CPUS.get(cpu, ""), {})
    return subtypes.get(subtype & SUBTYPE_MASK, f"cpu{cpu:#x}.{subtype & SUBTYPE_MASK}")


def get_arch_family(arch: str) -> str:
    """Return the canonical name of `arch`, which is an architecture name or a target triple."""
    arch = arch.partition("-")[0]
    return next((name for name, aliases in FAMILIES.items() if re.fullmatch(aliases, arch)), arch)
