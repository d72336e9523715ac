"""Conversion of a WebAssembly module or object to a `Container`."""

from collections.abc import Iterator

from covlint.containers import runtime
from covlint.containers.base import (
    ROLE_BY_NAME,
    Container,
    Runtime,
    Section,
    SectionList,
    SectionRole,
    add_auxiliary_info,
    group_by_role,
)
from covlint.containers.cursor import Cursor
from covlint.containers.symbols import Symbol, filter_by_prefix
from covlint.containers.view import View
from covlint.containers.wasm.sections import (
    FUNCTION_NAMES,
    SEGMENT_NAMES,
    SectionId,
    WasmModule,
    iterate_sections,
)
from covlint.support.escaping import decode_text

SEGMENT_INFO, SYMBOL_TABLE = 5, 8  # subsections of the `linking` section
NEEDED, RUNTIME_PATH = 2, 5  # subsections of the `dylink.0` section
DATA_SYMBOL, SECTION_SYMBOL = 1, 3
UNDEFINED, EXPLICIT_NAME = 0x10, 0x40


def _read_segment_names(module: WasmModule) -> dict[int, bytes]:
    """Return the names of the data segments by index."""
    if module.linked:
        return module.names[SEGMENT_NAMES]
    names = {}
    if cursor := module.find_linking_subsection(SEGMENT_INFO):
        for index in range(cursor.read_uleb()):
            names[index], _alignment, _flags = (
                cursor.read_sized_string(),
                cursor.read_uleb(),
                cursor.read_uleb(),
            )
    return names


def _read_dylink_names(module: WasmModule, subsection_id: int) -> tuple[str, ...]:
    for kind, contents in iterate_sections(Cursor(module.custom_by_name[b"dylink.0"])):
        if kind == subsection_id:
            cursor = Cursor(contents)
            return tuple(decode_text(cursor.read_sized_string()) for _ in range(cursor.read_uleb()))
    return ()


def _read_runtime(view: View, module: WasmModule) -> Runtime:
    """Return the runtime's properties.

    The host may read the counters from memory, so `is_linked` is never False.
    """
    memory = [
        runtime.MemoryRange(
            segment.address,
            segment.size,
            view._replace(start=segment.offset, size=segment.size),
            True,
        )
        for segment in module.segments
    ]
    return runtime.read_runtime({}, module.names[FUNCTION_NAMES].values, memory, "<", hosted=False)


def _add_build_id(container: Container, module: WasmModule) -> Container:
    build_id = Cursor(module.custom_by_name[b"build_id"]).read_sized_string()
    return container._replace(build_id=build_id)


def _add_loader_info(container: Container, module: WasmModule) -> Container:
    if b"dylink.0" in module.custom_by_name:
        container = container._replace(
            shared_library=True,
            needed_libraries=_read_dylink_names(module, NEEDED),
            search_paths=_read_dylink_names(module, RUNTIME_PATH),
        )
    if b"build_id" in module.custom_by_name:
        return add_auxiliary_info(container, _add_build_id, module)
    return container


def read_container(view: View) -> Container:
    module = WasmModule(view)
    names = _read_segment_names(module)
    in_custom_sections = [
        (ROLE_BY_NAME[name], Section(contents.start, contents.size))
        for name, contents in module.custom
        if name in ROLE_BY_NAME
    ]
    in_segments = [
        (ROLE_BY_NAME[name], module.segments[index])
        for index, name in names.items()
        if name in ROLE_BY_NAME and index < len(module.segments)
    ]
    sections = group_by_role(in_custom_sections + in_segments)
    has_unnamed_segments = module.linked and not names and SectionRole.COVMAP in sections
    if has_unnamed_segments and SectionRole.NAMES not in sections:
        # Any segment may contain the names. The names decoder ignores those that it cannot parse.
        sections[SectionRole.NAMES] = SectionList.from_sections(module.segments)
    debug_strings_view = module.custom_by_name.get(b".debug_str")
    container = Container(
        sections,
        linked=module.linked,
        arch=f"wasm{8 * module.pointer_size}",
        pointer_size=module.pointer_size,
        runtime=_read_runtime(view, module) if module.linked and sections else Runtime(),
        debug_strings=Section(debug_strings_view.start, debug_strings_view.size)
        if debug_strings_view
        else None,
        hidden_segments=has_unnamed_segments
        or (not module.linked and bool(sections))
        or any(role is SectionRole.COVMAP for role, _ in in_segments),
        has_code=module.count_entries(SectionId.CODE) > 0,
    )
    return _add_loader_info(container, module)


def _iterate_defined_symbols(module: WasmModule) -> Iterator[Symbol]:
    yield from ((name, 0) for name in module.names[FUNCTION_NAMES].values())
    if cursor := module.find_linking_subsection(SYMBOL_TABLE):
        for _ in range(cursor.read_uleb()):
            kind, flags = cursor.read_uleb(), cursor.read_uleb()
            if kind == DATA_SYMBOL:
                yield cursor.read_sized_string(), 0
                for _ in range(0 if flags & UNDEFINED else 3):  # segment, offset and size
                    cursor.read_uleb()
            else:
                cursor.read_uleb()  # its index
                if kind != SECTION_SYMBOL and (flags & EXPLICIT_NAME or not flags & UNDEFINED):
                    yield cursor.read_sized_string(), 0


def read_symbols(view: View, *prefixes: bytes) -> Iterator[Symbol]:
    return filter_by_prefix(_iterate_defined_symbols(WasmModule(view)), prefixes)
