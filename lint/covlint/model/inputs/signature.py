"""Compute from a binary the signature that `%m` puts into a profile's file name."""

from covlint.containers.base import Container, Format, SectionRole
from covlint.formats import data
from covlint.formats.profile.flags import ONE_BYTE_COUNTERS, VERSION_MASK
from covlint.formats.profile.raw_header import HEADERS, U64
from covlint.model.inputs.binary import Binary

MAGIC_BY_POINTER_SIZE = frozendict({8: 0xFF6C70726F667281, 4: 0xFF6C70726F665281})
FIRST_WITH_VERSION, FIRST_WITH_MAGIC = 7, 8
INVERSE_OF_3 = 0xAAAAAAAAAAAAAAAB  # modulo 2^64


def get_version_words(binary: Binary) -> list[int]:
    """Return the version word that `binary` writes; several candidates if it is stripped."""
    container, records = binary.container, binary.data
    if container is None:
        return []
    if container.runtime.version_word is not None:
        return [container.runtime.version_word]
    counters = int(records.table.num_counters[records.rows].sum()) if records else 0
    has_byte_counters = 0 < container.get_section_size(SectionRole.COUNTERS) < 2 * counters
    return [
        version | (ONE_BYTE_COUNTERS if has_byte_counters else 0) for version in binary.raw_versions
    ]


def _compute_signature(container: Container, first_name_hash: int, version_word: int) -> int:
    """Return the runtime's sum of section sizes, each shifted ten bits further than the next."""
    version = version_word & VERSION_MASK
    pointer_size = container.pointer_size
    get_size = container.get_section_size
    record_size = data.get_record_dtype(version, "<", pointer_size).itemsize
    record_count = (get_size(SectionRole.DATA) + record_size - 1) // record_size
    counter_count = get_size(SectionRole.COUNTERS) // (1 if version_word & ONE_BYTE_COUNTERS else 8)
    # A node has 24 bytes. The compiler divides by multiplying, even if there is a remainder.
    node_count = get_size(SectionRole.VALUE_NODES) // 8 * INVERSE_OF_3
    signature = (get_size(SectionRole.NAMES) << 40) + (counter_count << 30) + (record_count << 20)
    signature += (node_count << 10) + first_name_hash
    signature += version_word if version >= FIRST_WITH_VERSION else 0
    signature += MAGIC_BY_POINTER_SIZE[pointer_size] if version >= FIRST_WITH_MAGIC else 0
    return signature & U64


def compute_signatures(binary: Binary) -> list[int]:
    """Return one signature for each raw version that `binary` may write."""
    container, records = binary.container, binary.data
    # The Windows runtime excludes its markers from the sizes, and their size is unknown.
    if container is None or not container.linked or binary.file.format is Format.PE:
        return []
    first_name_hash = 0
    if records and len(records.rows) and container.get_section_size(SectionRole.DATA):
        first_name_hash = int(records.table.name_hash[records.rows[0]])
    words = (word for word in get_version_words(binary) if word & VERSION_MASK in HEADERS)
    return [_compute_signature(container, first_name_hash, word) for word in words]
