"""The format-independent description of an object file."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, StrEnum, auto
from itertools import chain
from typing import Any, NamedTuple

from covlint.containers.view import MalformedInputError, View


class Format(StrEnum):
    ELF = "ELF"
    MACHO = "Mach-O"
    COFF = "COFF"
    PE = "PE"
    WASM = "Wasm"
    WASM_COMPONENT = "Wasm component"
    XCOFF = "XCOFF"
    IMPORT_STUB = "import library entry"
    COVMAPPING = "covmapping"
    BITCODE = "LLVM bitcode"
    ARCHIVE = "archive"
    UNIVERSAL = "universal binary"
    UNKNOWN = "unknown"


class SectionRole(StrEnum):
    """A coverage section, by its name in ELF, Mach-O and Wasm."""

    COVMAP = "__llvm_covmap"
    COVFUN = "__llvm_covfun"
    NAMES = "__llvm_prf_names"
    COVNAMES = "__llvm_covnames"
    DATA = "__llvm_prf_data"
    COVDATA = "__llvm_covdata"
    COUNTERS = "__llvm_prf_cnts"
    BITMAP = "__llvm_prf_bits"
    VALUE_NODES = "__llvm_prf_vnds"


# Other sections may extend past the end of the file without an error from llvm-cov.
READ_BY_LLVM_COV = (SectionRole.COVMAP, SectionRole.COVFUN, SectionRole.NAMES, SectionRole.COVNAMES)
ROLE_BY_NAME = frozendict({role.encode(): role for role in SectionRole})


class Section(NamedTuple):
    offset: int  # in the file, not in the archive member
    size: int
    address: int = 0
    has_contents: bool = True  # false if it has no bytes in the file (NOBITS)
    compressed: bool = False


class SectionList(Sequence[Section]):
    """The sections of a role, stored as a column per `Section` field.

    A C++ object has a section per function.
    """

    def __init__(self, *columns: Sequence[Any]) -> None:
        columns = columns or ((),) * len(Section._fields)
        self.offsets, self.sizes, self.addresses, self.has_contents, self.compressed = columns
        self.total_size: int = sum(self.sizes)

    @staticmethod
    def from_sections(sections: Iterable[Section]) -> SectionList:
        return SectionList(*zip(*sections, strict=True))

    @staticmethod
    def concatenate_parts(lists: list[SectionList]) -> SectionList:
        columns = zip(*(section_list._columns for section_list in lists), strict=True)
        return SectionList(*(list(chain.from_iterable(column)) for column in columns))

    @property
    def _columns(self) -> tuple[Sequence[Any], ...]:
        return self.offsets, self.sizes, self.addresses, self.has_contents, self.compressed

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the columns. That is faster, and an archive has thousands of instances."""
        return SectionList, self._columns

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: Any) -> Any:
        return (SectionList if isinstance(index, slice) else Section)(
            *(column[index] for column in self._columns)
        )

    def __iter__(self) -> Iterator[Section]:
        return map(Section, *self._columns, strict=True)


NO_SECTIONS = SectionList()
Sections = dict[SectionRole, SectionList]


def group_by_role(role_sections: Iterable[tuple[SectionRole, Section]]) -> Sections:
    sections: dict[SectionRole, list[Section]] = {}
    for role, section in role_sections:
        sections.setdefault(role, []).append(section)
    return {role: SectionList.from_sections(group) for role, group in sections.items()}


MAX_LIBRARIES = 4096  # more than any real file has; bounds the memory for their names
MAX_UNITS = 200_000


class HookUse(Enum):
    """What a file without a runtime has of `__llvm_profile_runtime`, which pulls the runtime in."""

    ABSENT = auto()
    UNRESOLVED = auto()  # the link requested it with -u, and no input defined it
    IMPORTED = auto()  # a shared library defined it
    DEFINED = auto()


class Runtime(NamedTuple):
    """The properties of the profile runtime in a file.

    None means that the file does not show it.
    """

    version_word: int | None = None
    pattern: bytes | None = None  # empty if none was compiled in
    relocates_counters: bool | None = None
    is_linked: bool | None = None
    specifiers: str = ""  # the optional pattern specifiers for which it has warning messages
    # The remaining fields apply only to ELF.
    finds_sections_by_bounds: bool = False  # it is LLVM's runtime for an operating system
    has_symbols: bool = False  # its hidden symbols were not stripped, so neither were the bounds
    loads_default_bias: bool = False  # code relocates its counters, but the runtime refuses %c
    hook_use: HookUse = HookUse.ABSENT
    has_rust_entry_point: bool = False  # checked only if the runtime is not linked
    exports_hook: bool = False  # a shared library exports `__llvm_profile_runtime`


class Placement(NamedTuple):
    """How a linker script or a post-link tool changed the coverage sections of an ELF file."""

    # For a missing section that llvm-cov reads: the name of the section that has its contents.
    renamed: Mapping[SectionRole, str] = frozendict()
    zero_filled: frozenset[SectionRole] = frozenset()  # normal for 8-byte counters
    # Set only if there is neither a counters nor a data section: the functions that are not weak.
    function_names: tuple[bytes, ...] = ()
    lacks_section_headers: bool = False

    @property
    def has_renamed_mapping(self) -> bool:
        return SectionRole.COVMAP in self.renamed or SectionRole.COVFUN in self.renamed


class Container(NamedTuple):
    """The coverage sections and other properties of an object file."""

    sections: Sections
    linked: bool
    arch: str = ""
    byte_order: str = "<"
    pointer_size: int = 8  # derived from the file's class, as in llvm-cov
    narrow_pointers: bool = False  # a 16-bit target in a 32-bit file
    shared_library: bool = False
    build_id: bytes = b""
    runtime: Runtime = Runtime()
    placement: Placement = Placement()
    clang_releases: tuple[int, ...] = ()  # major versions in the `.comment` section
    proc_macro: bool = False  # loaded by rustc, never by a test
    hidden_segments: bool = False  # Wasm: coverage data is in segments that llvm-cov ignores
    covmapping_form: int = 0
    debug_strings: Section | None = None  # `.debug_str`, which also names inlined functions
    needed_libraries: tuple[str, ...] = ()  # shared libraries, as the file spells them
    search_paths: tuple[str, ...] = ()  # the dynamic loader's search path for them
    soname: str = ""  # the name by which dependent files refer to this library
    calls: frozenset[str] = frozenset()  # categories from `library_calls`; set only with coverage
    has_code: bool = False
    # For a linked ELF file with coverage: the base name of each source file in it.
    unit_names: tuple[bytes, ...] = ()
    debug_only: bool = False  # a dSYM or a split debug file
    # For a linked ELF file with coverage: the profile names of the functions in `.fini_array`.
    destructor_names: tuple[bytes, ...] = ()
    has_go_runtime: bool = False  # Go exits with a system call, and runs no C exit handler
    page_aligned_counters: bool = False  # Mach-O: the runtime requires this for %c
    # A defect in a part that llvm-cov does not read, such as the symbols. The properties that
    # come from that part have their defaults.
    auxiliary_defect: str | None = None

    @property
    def data_pointer_size(self) -> int:
        """The size of a pointer in a data record."""
        return 2 if self.narrow_pointers else self.pointer_size

    @property
    def has_counters_without_data(self) -> bool:
        data_size = self.get_section_size(SectionRole.DATA) + self.get_section_size(
            SectionRole.COVDATA
        )
        return self.get_section_size(SectionRole.COUNTERS) > 0 and not data_size

    def get_section_size(self, role: SectionRole) -> int:
        return self.sections.get(role, NO_SECTIONS).total_size


def add_auxiliary_info[*Arguments](
    container: Container,
    add_info: Callable[[Container, *Arguments], Container],
    *arguments: *Arguments,
) -> Container:
    """Return `add_info(container, *arguments)`, or else `container` with an `auxiliary_defect`."""
    try:
        return add_info(container, *arguments)
    except MalformedInputError as error:
        return container._replace(auxiliary_defect=container.auxiliary_defect or str(error))


def make_checked_section(
    view: View, role: SectionRole, offset: int, size: int, address: int = 0
) -> tuple[SectionRole, Section]:
    """Return `role` and the section at `offset`.

    Raise MalformedInputError if it is outside `view`.
    """
    return role, Section(
        view.check_range(offset, size, role) if size else view.start, size, address
    )
