"""Binaries with exactly one defect, each with its rule and the outcome in llvm-cov 22."""

import struct
import zlib
from typing import NamedTuple

from tests.support import tools
from tests.support.craft import (
    encode_addition,
    encode_counter,
    encode_subtraction,
    encode_uleb,
    make_archive,
    make_binary,
    make_binary_with_mapping,
    make_branch_region,
    make_code_region,
    make_condition_region,
    make_decision_region,
    make_elf,
    make_expansion_region,
    make_file_list,
    make_function,
    make_function_record,
    make_legacy_unit,
    make_mapping,
    make_names_blob,
    make_sections,
    make_unit,
)

FILE_LIST = make_file_list(["/src", "app.c"])
VALID_SECTIONS = make_sections()
MAIN_FUNCTION = make_function("main")
LCOV_OPTIONS = ("-format=lcov",)


class CorruptBinary(NamedTuple):
    rule: str
    contents: bytes
    outcome: str = "rejected"
    options: tuple = ()  # llvm-cov options that are required to reproduce `outcome`
    function_name: str | None = None


def make_mapping_case(rule, body, outcome="rejected", options=()):
    """Return a case in which `body` is the mapping of the function `parse`."""
    return CorruptBinary(rule, make_binary_with_mapping(body), outcome, options, "parse")


def make_doubling_expressions(depth):
    return [(encode_addition(level + 1),) * 2 for level in range(depth)] + [
        (encode_counter(0),) * 2
    ]


def make_chained_decision(condition_count):
    """Return a mapping whose conditions lead to the next on both outcomes, doubling the paths."""
    conditions = [make_condition_region(n, n + 1, n + 1) for n in range(1, condition_count)]
    return make_mapping(
        [
            make_code_region(),
            make_decision_region(2**31, condition_count),
            *conditions,
            make_condition_region(condition_count),
        ]
    )


def compress_section(data):
    return struct.pack("<IIQQ", 1, 0, len(data), 8) + zlib.compress(data)


def make_doubling_expansions(depth):
    return make_mapping(
        *(
            [make_code_region(), make_expansion_region(n + 1), make_expansion_region(n + 1)]
            for n in range(depth)
        ),
        [make_code_region()],
    )


# The outer decision consumes the inner decision's condition 2, so its own condition 2 is unmatched.
NESTED_DECISIONS = [
    make_decision_region(3, 2),
    make_condition_region(1, 2),
    make_decision_region(6, 2, span=(0, 20, 0, 40)),
    make_condition_region(1, 2, span=(0, 20, 0, 25)),
    make_condition_region(2, span=(0, 30, 0, 40)),
    make_condition_region(2, span=(0, 50, 0, 60)),
]
ZLIB_NAMES = zlib.compress(b"main\x01parse")
CORRUPT_BINARIES = {
    "text file": CorruptBinary("not-an-object", b"hello, world\n"),
    "empty file": CorruptBinary("not-an-object", b""),
    "text member": CorruptBinary(
        "not-an-object", make_archive({"app.o": make_binary(), "notes.txt": b"hello, world"})
    ),
    "bitcode": CorruptBinary(
        "bitcode-object", (tools.SAMPLES / "binary/lto-bitcode-object/lib.o").read_bytes()
    ),
    "truncated ELF": CorruptBinary("damaged-container", make_binary()[:-20]),
    "truncated archive": CorruptBinary(
        "damaged-container", make_archive({"app.o": make_binary()})[:-30]
    ),
    "thin archive without its member": CorruptBinary(
        "missing-archive-member", make_archive({"gone.o": make_binary()}, thin=True)
    ),
    "no sections": CorruptBinary("no-coverage-mapping", make_elf([(".text", b"\xc3")])),
    "empty archive": CorruptBinary("no-coverage-mapping", b"!<arch>\n"),
    "uninstrumented member": CorruptBinary(
        "uninstrumented-member", make_archive({"app.o": make_binary(), "asm.o": make_elf([])})
    ),
    "no names": CorruptBinary("missing-names-section", make_binary(prf_names=None)),
    "empty names": CorruptBinary("missing-names-section", make_binary(prf_names=b"")),
    "two names": CorruptBinary(
        "repeated-section", make_binary(extra=[("__llvm_prf_names", make_names_blob(["x"]))])
    ),
    "two covmaps": CorruptBinary(
        "repeated-section", make_binary(extra=[("__llvm_covmap", VALID_SECTIONS["covmap"])])
    ),
    "two covnames": CorruptBinary(
        "repeated-section",
        make_binary(prf_names=None, extra=[("__llvm_covnames", VALID_SECTIONS["prf_names"])] * 2),
    ),
    "compressed": CorruptBinary(
        "compressed-section",
        make_binary(
            covfun=None,
            extra=[("__llvm_covfun", compress_section(VALID_SECTIONS["covfun"]), 1, 0x800)],
        ),
    ),
    "missing name": CorruptBinary("unnamed-function", make_binary(names=["main"])),
    "name with suffix": CorruptBinary(
        "unnamed-function", make_binary(names=["main", "parse.llvm.123"])
    ),
    "name in covnames": CorruptBinary(
        "unnamed-function",
        make_binary(names=["main"], extra=[("__llvm_covnames", make_names_blob(["parse"]))]),
        function_name="parse",
    ),
    "bad zlib": CorruptBinary(
        "corrupt-names",
        make_binary(prf_names=encode_uleb(10, len(ZLIB_NAMES)) + ZLIB_NAMES[:-1] + b"\0"),
    ),
    "uncompressed size too small": CorruptBinary(
        "corrupt-names", make_binary(prf_names=encode_uleb(9, len(ZLIB_NAMES)) + ZLIB_NAMES)
    ),
    "trailing separator": CorruptBinary("empty-name", make_binary(names=["main", "parse", ""])),
    "leading zeros": CorruptBinary(
        "empty-name", make_binary(prf_names=bytes(2) + VALID_SECTIONS["prf_names"])
    ),
    "names past the file": CorruptBinary(
        "names-overrun",
        make_binary(prf_names=encode_uleb(1 << 29, 0) + b"main\x01parse"),
        "crashes",
    ),
    "huge names": CorruptBinary(
        "huge-allocation",
        make_binary(prf_names=encode_uleb(1 << 50, len(ZLIB_NAMES)) + ZLIB_NAMES),
        "crashes",
    ),
    "format 8": CorruptBinary("newer-format", make_binary(version=8)),
    "truncated unit header": CorruptBinary(
        "malformed-unit-header", make_binary(covmap=VALID_SECTIONS["covmap"] + bytes(8))
    ),
    "list past section": CorruptBinary(
        "malformed-unit-header", make_binary(covmap=make_unit(FILE_LIST, list_bytes=99))
    ),
    "mapping size": CorruptBinary(
        "malformed-unit-header", make_binary(covmap=make_unit(FILE_LIST, mapping_bytes=1))
    ),
    "zero padding": CorruptBinary(
        "malformed-file-list", make_binary(covmap=VALID_SECTIONS["covmap"] + bytes(16))
    ),
    "no filenames": CorruptBinary(
        "malformed-file-list", make_binary(covmap=make_unit(encode_uleb(0, 0, 0)))
    ),
    "long filename": CorruptBinary(
        "malformed-file-list", make_binary(covmap=make_unit(encode_uleb(1, 3, 0, 90) + b"ab"))
    ),
    "bad list zlib": CorruptBinary(
        "malformed-file-list", make_binary(covmap=make_unit(encode_uleb(1, 3, 4) + b"oops"))
    ),
    "very compressible list": CorruptBinary(
        "malformed-file-list",
        make_binary(
            [],
            names=["x"],
            covmap=make_unit(make_file_list(["a"] * 900, compress=True)),
            covfun=make_function_record(
                make_function("x"), make_file_list(["a"] * 900, compress=True)
            ),
        ),
    ),
    "old unit after new": CorruptBinary(
        "mixed-formats",
        make_binary(
            [MAIN_FUNCTION],
            names=["main", "old"],
            covmap=VALID_SECTIONS["covmap"]
            + make_legacy_unit(
                ["/a.c"], [make_function("old", make_mapping([make_code_region()], files=[0]))]
            ),
        ),
    ),
    "unknown unit": CorruptBinary(
        "unknown-unit",
        make_binary([MAIN_FUNCTION, make_function("parse", unit_hash=5)]),
        function_name="parse",
    ),
    "padded records": CorruptBinary(
        "stray-record-bytes",
        make_binary(
            covfun=make_function_record(MAIN_FUNCTION, FILE_LIST)
            + bytes(32)
            + make_function_record(make_function("parse"), FILE_LIST)
        ),
    ),
    "oversized record": CorruptBinary(
        "oversized-record",
        make_binary([MAIN_FUNCTION, make_function("parse", size=999)]),
        function_name="parse",
    ),
    "oversized old record": CorruptBinary(
        "oversized-record",
        make_binary(
            covfun=None, covmap=make_legacy_unit(["/a.c"], [make_function("parse", size=999)])
        ),
        function_name="parse",
    ),
    "no bytes": make_mapping_case("truncated-mapping", b""),
    "truncated region": make_mapping_case(
        "truncated-mapping", make_mapping([make_code_region()])[:-1]
    ),
    "missing list": make_mapping_case(
        "truncated-mapping", make_mapping([make_code_region()], files=[1, 1])
    ),
    "too many files": make_mapping_case("overlong-count", encode_uleb(99, 1, 0)),
    "too many regions": make_mapping_case(
        "overlong-count", encode_uleb(1, 1, 0, 99, *make_code_region())
    ),
    "unterminated LEB128": make_mapping_case(
        "overlong-count", make_mapping([make_code_region()])[:-1] + b"\x82"
    ),
    "bad file index": make_mapping_case(
        "dangling-reference", make_mapping([make_code_region()], files=[2])
    ),
    "bad expression": make_mapping_case(
        "dangling-reference", make_mapping([make_code_region(encode_addition(0))])
    ),
    "bad unused operand": make_mapping_case(
        "dangling-reference",
        make_mapping([make_code_region()], expressions=[(encode_subtraction(1), 0)]),
    ),
    "bad expansion": make_mapping_case(
        "dangling-reference", make_mapping([make_code_region(), make_expansion_region(1)])
    ),
    "kind 8": make_mapping_case("unknown-region-kind", make_mapping([make_code_region(8)])),
    "kind 56": make_mapping_case("unknown-region-kind", make_mapping([make_code_region(56)])),
    "wide line": make_mapping_case(
        "number-too-large", make_mapping([make_code_region(span=(2**32 - 1, 1, 0, 2))])
    ),
    "wide column": make_mapping_case(
        "number-too-large", make_mapping([make_code_region(span=(1, 2**32, 1, 2))])
    ),
    "condition 0": make_mapping_case(
        "number-too-large",
        make_mapping([make_code_region(), make_decision_region(2, 1), make_condition_region(0)]),
    ),
    "end before start": make_mapping_case(
        "reversed-region", make_mapping([make_code_region(span=(1, 9, 0, 3))])
    ),
    "wrapped line": make_mapping_case(
        "reversed-region", make_mapping([make_code_region(span=(9, 1, 2**32 - 3, 3))])
    ),
    "cycle": make_mapping_case(
        "expression-cycle",
        make_mapping(
            [make_code_region(encode_addition(0))],
            expressions=[(encode_addition(1), 0), (encode_subtraction(0), 0)],
        ),
        "crashes",
    ),
    "doubling": make_mapping_case(
        "explosive-expression",
        make_mapping(
            [make_code_region(encode_addition(0))], expressions=make_doubling_expressions(50)
        ),
        "crashes",
    ),
    "huge counter": make_mapping_case(
        "huge-counter-id", make_mapping([make_code_region(encode_counter(2**29))]), "crashes"
    ),
    "no decision": make_mapping_case(
        "stray-condition", make_mapping([make_code_region(), make_condition_region(1)]), "crashes"
    ),
    "condition loop": make_mapping_case(
        "broken-decision",
        make_mapping(
            [
                make_code_region(),
                make_decision_region(3, 2),
                make_condition_region(1, 2),
                make_condition_region(2, 1),
            ]
        ),
        "crashes",
    ),
    "next id too high": make_mapping_case(
        "broken-decision",
        make_mapping(
            [
                make_code_region(),
                make_decision_region(3, 2),
                make_condition_region(1, 30000),
                make_condition_region(2),
            ]
        ),
        "crashes",
    ),
    "low index": make_mapping_case(
        "bitmap-index-too-low",
        make_mapping(
            [
                make_code_region(),
                make_decision_region(0, 2),
                make_condition_region(1, 2),
                make_condition_region(2),
            ]
        ),
        "crashes",
    ),
    "many paths": make_mapping_case("explosive-decision", make_chained_decision(40), "crashes"),
    "only a branch": make_mapping_case(
        "no-code-region", make_mapping([make_branch_region(span=(1, 3, 0, 9))]), "crashes"
    ),
    "no regions": make_mapping_case("no-code-region", make_mapping([]), "crashes"),
    "macro cycle": make_mapping_case(
        "expansion-cycle",
        make_mapping(
            [make_code_region(), make_expansion_region(1)],
            [make_code_region(), make_expansion_region(1)],
        ),
        "crashes",
    ),
    "macro doubling": make_mapping_case(
        "explosive-expansion", make_doubling_expansions(40), "crashes"
    ),
    "billions of lines": make_mapping_case(
        "huge-line-number",
        make_mapping([make_code_region(span=(1, 1, 4_000_000_000, 2))]),
        "crashes",
    ),
    "huge start line": make_mapping_case(
        "huge-line-number",
        make_mapping([make_code_region(), make_code_region(span=(4_000_000_000, 1, 0, 2))]),
        "crashes",
    ),
    "line 0": make_mapping_case(
        "line-zero", make_mapping([make_code_region(span=(0, 1, 2, 2))]), "crashes", LCOV_OPTIONS
    ),
}
