"""Build coverage files byte by byte, independently of covlint's own encoders."""

import hashlib
import struct
import zlib
from dataclasses import dataclass, field

RAW_MAGIC = 0xFF6C70726F667281


def encode_uleb(*numbers):
    output = bytearray()
    for number in numbers:
        while number > 0x7F:
            output.append(number & 0x7F | 0x80)
            number >>= 7
        output.append(number)
    return bytes(output)


def to_bytes(text):
    return text if isinstance(text, bytes) else text.encode()


def compute_md5(data):
    return int.from_bytes(hashlib.md5(to_bytes(data)).digest()[:8], "little")


def pad_bytes(data, size=8):
    return data + bytes(-len(data) % size)


def encode_counter(number):
    return number << 2 | 1


def encode_subtraction(expression):
    return expression << 2 | 2


def encode_addition(expression):
    return expression << 2 | 3


# A region is a list of integers: kind or counter, line delta, column, line count, end column.
def make_code_region(count=1, span=(1, 1, 2, 2)):
    return [count, *span]


def make_expansion_region(file, span=(0, 3, 0, 9)):
    return [file << 3 | 4, *span]


def make_branch_region(true=1, false=0, span=(0, 3, 0, 9)):
    return [32, true, false, *span]


def make_decision_region(index, conditions, span=(0, 3, 0, 90)):
    return [40, index, conditions, *span]


def make_condition_region(number, if_true=0, if_false=0, span=(0, 3, 0, 9)):
    return [48, encode_counter(0), encode_counter(0), number, if_true, if_false, *span]


def make_mapping(*region_lists, files=None, expressions=()):
    """Return an encoded mapping. Each of `region_lists` has the regions of one file id."""
    files = [1] * len(region_lists) if files is None else files
    numbers = [
        len(files),
        *files,
        len(expressions),
        *(n for operands in expressions for n in operands),
    ]
    for regions in region_lists:
        numbers += [len(regions), *(n for region in regions for n in region)]
    return encode_uleb(*numbers)


@dataclass
class Function:
    name: str | bytes
    body: bytes
    hash: int = 0x18
    unit: int = 0
    header: dict = field(default_factory=dict)  # overrides name_hash, size or unit_hash

    @property
    def name_hash(self):
        return self.header.get("name_hash", compute_md5(self.name))


def make_function(name, body=None, line=1, hash=0x18, unit=0, **header):
    body = make_mapping([make_code_region(span=(line, 1, 2, 2))]) if body is None else body
    return Function(name, body, hash, unit, header)


def make_placeholder(name, line=1):
    return make_function(name, make_mapping([make_code_region(0, (line, 1, 2, 2))]), hash=0)


def make_names_blob(names, compress=False):
    uncompressed = b"\x01".join(map(to_bytes, names))
    stream = zlib.compress(uncompressed) if compress else b""
    return encode_uleb(len(uncompressed), len(stream)) + (stream or uncompressed)


def make_file_list(paths, version=7, compress=False):
    uncompressed = b"".join(encode_uleb(len(to_bytes(path))) + to_bytes(path) for path in paths)
    if version < 4:
        return encode_uleb(len(paths)) + uncompressed
    stream = zlib.compress(uncompressed, 9) if compress else b""
    return encode_uleb(len(paths), len(uncompressed), len(stream)) + (stream or uncompressed)


def make_unit(encoded_file_list, version=7, records=0, mapping_bytes=0, list_bytes=None):
    size = len(encoded_file_list) if list_bytes is None else list_bytes
    return pad_bytes(
        struct.pack("<4I", records, size, mapping_bytes, version - 1) + encoded_file_list
    )


def make_legacy_unit(paths, functions, version=3, name_locations=None):
    """Return a unit in format 1 to 3, which stores its records and mappings after the header."""
    encoded_file_list, bodies = (
        make_file_list(paths, version),
        b"".join(function.body for function in functions),
    )
    records = b""
    for function in functions:
        size = function.header.get("size", len(function.body))
        if version == 1:
            records += struct.pack("<QIIQ", *name_locations[function.name], size, function.hash)
        else:
            records += struct.pack("<QIQ", function.name_hash, size, function.hash)
    header = struct.pack("<4I", len(functions), len(encoded_file_list), len(bodies), version - 1)
    return pad_bytes(header + records + encoded_file_list + bodies)


def make_function_record(function, encoded_file_list):
    size = function.header.get("size", len(function.body))
    unit_hash = function.header.get("unit_hash", compute_md5(encoded_file_list))
    return pad_bytes(
        struct.pack("<QIQQ", function.name_hash, size, function.hash, unit_hash) + function.body
    )


def make_data_record(name, hash=0x18, counters=1, distance=0, bitmap_bytes=0, size=64):
    header = struct.pack("<QQq", compute_md5(name), hash, distance)
    if size == 48:
        return header + struct.pack("<16xI4x", counters)
    return header + bytes(size - 40) + struct.pack("<I8xI", counters, bitmap_bytes)


def make_elf(sections, linked=False):
    """Return an ELF file. Each section is (name, contents) or (name, contents, type, flags)."""
    table, body, names = [bytes(64)], bytearray(64), bytearray(b"\0.shstrtab\0")
    offsets = {".shstrtab": 1}
    for name, *_ in sections:
        if name not in offsets:
            offsets[name] = len(names)
            names += name.encode() + b"\0"
    for name, contents, *rest in [*sections, (".shstrtab", bytes(names), 3, 0)]:
        kind, flags = rest or (1, 0)
        address = len(body) if linked else 0
        fields = (offsets[name], kind, flags, address, len(body), len(contents), 0, 0, 8, 0)
        table.append(struct.pack("<IIQQQQIIQQ", *fields))
        body += pad_bytes(contents)
    count = len(table)
    if count >= 0xFF00:  # extended numbering: section header 0 has the values
        table[0] = struct.pack("<32xQI20x", count, count - 1)
    counts = (count, count - 1) if count < 0xFF00 else (0, 0xFFFF)
    header = (b"\x7fELF\2\1\1", 2 if linked else 1, 62, 1, 0, 0, len(body), 0, 64, 0, 0, 64)
    body[:64] = struct.pack("<16sHHIQQQI6H", *header, *counts)
    return bytes(body) + b"".join(table)


def make_sections(functions=None, names=None, units=(("/src", "app.c"),), version=7):
    """Return the three coverage sections of a valid object, by name without `__llvm_`."""
    functions = (
        [make_function("main"), make_function("parse", line=7)] if functions is None else functions
    )
    file_lists = [make_file_list(paths, version) for paths in units]
    return {
        "prf_names": make_names_blob(
            [function.name for function in functions] if names is None else names
        ),
        "covmap": b"".join(
            make_unit(encoded_file_list, version) for encoded_file_list in file_lists
        ),
        "covfun": b"".join(
            make_function_record(function, file_lists[function.unit]) for function in functions
        ),
    }


def make_binary(
    functions=None,
    *,
    extra=(),
    linked=False,
    names=None,
    units=(("/src", "app.c"),),
    version=7,
    **replaced,
):
    """Return a valid object. `replaced` overrides sections by short name, and None removes one."""
    contents = make_sections(functions, names, units, version) | replaced
    sections = [(f"__llvm_{name}", data) for name, data in contents.items() if data is not None]
    return make_elf([*sections, *extra], linked)


def make_binary_with_mapping(body, **options):
    """Return an object with a valid `main`, and a function `parse` with the mapping `body`."""
    return make_binary([make_function("main"), make_function("parse", body)], **options)


def make_raw_profile(records, names=None, flags=0, version=10, build_id=b""):
    """Return a raw profile. Each of `records` is (name, hash, counts)."""
    blob = make_names_blob([name for name, *_ in records] if names is None else names)
    ids = pad_bytes(struct.pack("<Q", len(build_id)) + build_id) if build_id else b""
    data = counts = b""
    for name, hash, values in records:
        data += make_data_record(name, hash, len(values), len(counts) - len(data))
        counts += (
            bytes(0xFF * (not v) for v in values)
            if flags >> 60 & 1
            else struct.pack(f"<{len(values)}Q", *values)
        )
    total = sum(len(values) for *_, values in records)
    sizes = (len(ids), len(records), 0, total, -len(counts) % 8, 0, 0, len(blob))
    header = struct.pack("<16Q", RAW_MAGIC, version | flags, *sizes, 0, 0, 0, 0, 0, 2)
    return header + ids + data + pad_bytes(counts) + pad_bytes(blob)


def make_archive(members, thin=False):
    """Return a GNU archive that has every member name in the long name table."""
    table = "".join(f"{name}/\n" for name in members).encode()

    def make_header(name, size):
        return f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{size:<10}`\n".encode()

    output = (
        (b"!<thin>\n" if thin else b"!<arch>\n")
        + make_header("//", len(pad_bytes(table, 2)))
        + table.ljust(len(pad_bytes(table, 2)), b"\n")
    )
    offset = 0
    for name, contents in members.items():
        output += make_header(f"/{offset}", len(contents)) + (
            b"" if thin else pad_bytes(contents, 2)
        )
        offset += len(name.encode()) + 2
    return output


def patch_bytes(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]
