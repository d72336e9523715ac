"""Parsing of the Wasm section entries that are skipped only to find where they end."""

from covlint.containers.cursor import Cursor
from covlint.containers.view import MalformedInputError

FUNCTION_TYPE = 0x60
GARBAGE_COLLECTED_TYPES = (0x4E, 0x4F, 0x50, 0x5E, 0x5F)
TYPED_REFERENCES = (0x63, 0x64)  # followed by the type that they refer to
MAX_EXTERNAL_KIND = 4  # functions, tables, memories, globals and tags can be imported or exported
HAS_MAXIMUM, IS_64_BIT, HAS_PAGE_SIZE = 1, 4, 8
END = 0x0B
# global.get, i32.const, i64.const, ref.null and ref.func
LEB_OPERAND_OPCODES = (0x23, 0x41, 0x42, 0xD0, 0xD2)
# f32.const, f64.const, and integer arithmetic
OPERAND_SIZES = frozendict(
    {0x43: 4, 0x44: 8} | dict.fromkeys((0x6A, 0x6B, 0x6C, 0x7C, 0x7D, 0x7E), 0)
)
GARBAGE_COLLECTED_OPCODE = 0xFB
PRODUCER_FIELDS = (b"language", b"processed-by", b"sdk")
FEATURE_POLICIES = b"+-="


class GarbageCollectedError(Exception):
    """An entry uses the garbage-collection extension, which no instrumented language does."""


class EntryCursor(Cursor):
    has_64_bit_memory = False

    def _require_known_kind(self, condition: bool, description: str) -> None:
        if not condition:
            raise MalformedInputError(
                f"{description} has an unknown kind", self.view.start + self.offset - 1
            )

    def read_constant(self) -> int:
        """Read a constant expression, and return its first integer operand, or 0 if it has none."""
        operands = []
        while (opcode := self.read_integer(1)) != END:
            if opcode == GARBAGE_COLLECTED_OPCODE:
                raise GarbageCollectedError
            if opcode in LEB_OPERAND_OPCODES:
                operands.append(self.view.read_uleb(self.offset)[0])
                self.skip_leb()
            else:
                self._require_known_kind(opcode in OPERAND_SIZES, "a constant")
                self.read_view(OPERAND_SIZES[opcode], "a constant")
        return operands[0] if operands else 0

    def _skip_value_type(self) -> None:
        if self.read_uleb() in TYPED_REFERENCES:
            self.skip_leb()

    def _read_limit_flags(self) -> int:
        flags = self.read_uleb()
        for _ in range(1 + bool(flags & HAS_MAXIMUM) + bool(flags & HAS_PAGE_SIZE)):
            self.read_uleb()
        return flags

    def skip_signature(self) -> None:
        form = self.read_integer(1)
        if form in GARBAGE_COLLECTED_TYPES:
            raise GarbageCollectedError
        self._require_known_kind(form == FUNCTION_TYPE, "a type")
        for _parameters_then_results in range(2):
            for _ in range(self.read_uleb()):
                self._skip_value_type()

    def skip_table(self) -> None:
        self._skip_value_type()
        self._read_limit_flags()

    def skip_memory(self) -> None:
        self.has_64_bit_memory |= bool(self._read_limit_flags() & IS_64_BIT)

    def skip_tag(self) -> None:
        _attribute, _signature = self.read_integer(1), self.read_uleb()

    def _skip_global_type(self) -> None:
        self._skip_value_type()
        self.read_uleb()  # mutability

    def skip_global(self) -> None:
        self._skip_global_type()
        self.read_constant()

    def skip_import(self) -> None:
        _module, _name, kind = (
            self.read_sized_view("a name"),
            self.read_sized_view("a name"),
            self.read_integer(1),
        )
        self._require_known_kind(kind <= MAX_EXTERNAL_KIND, "an import")
        skip_by_kind = (
            self.read_uleb,
            self.skip_table,
            self.skip_memory,
            self._skip_global_type,
            self.skip_tag,
        )
        skip_by_kind[kind]()

    def skip_export(self) -> None:
        _name, kind = self.read_sized_view("a name"), self.read_integer(1)
        self._require_known_kind(kind <= MAX_EXTERNAL_KIND, "an export")
        self.read_uleb()  # its index

    def skip_function_body(self) -> None:
        self.read_sized_view("a function")

    def skip_producer_field(self) -> None:
        self._require_known_kind(self.read_sized_string() in PRODUCER_FIELDS, "a producer")
        for _ in range(self.read_uleb()):
            _name, _version = self.read_sized_view("a name"), self.read_sized_view("a version")

    def skip_feature(self) -> None:
        self._require_known_kind(self.read_integer(1) in FEATURE_POLICIES, "a target feature")
        self.read_sized_view("a name")
