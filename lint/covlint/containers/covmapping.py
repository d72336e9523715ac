"""Reader for `.covmapping` files: the three sections that `llvm-cov convert-for-testing` writes."""

from collections.abc import Iterator

from covlint.containers.base import Container, SectionRole, group_by_role, make_checked_section
from covlint.containers.symbols import Symbol
from covlint.containers.view import MalformedInputError, View, align_to_8

FORMS = frozendict({b"testdata": 1, (1).to_bytes(8, "little"): 2})
FIRST_COVFUN_VERSION = 3  # format 4; the header's version field is zero-based


def read_container(view: View) -> Container:
    form = FORMS.get(view.read_bytes(8, 8, "the header"))
    if form is None:
        raise MalformedInputError("the covmapping header has an unknown version", view.start + 8)
    names_size, offset = view.read_uleb(16)
    address, offset = view.read_uleb(offset)
    sections = [make_checked_section(view, SectionRole.NAMES, offset, names_size, address)]
    offset += names_size
    if form == 2:
        covmap_size, offset = view.read_uleb(offset)
    offset = align_to_8(offset)
    filenames_size, version = view.unpack_struct("<4xI4xI", offset, "the first mapping header")
    if form == 1:
        covmap_size = 16 + filenames_size if version >= FIRST_COVFUN_VERSION else view.size - offset
    sections.append(make_checked_section(view, SectionRole.COVMAP, offset, covmap_size))
    if version >= FIRST_COVFUN_VERSION:
        offset = align_to_8(offset + covmap_size)
        sections.append(make_checked_section(view, SectionRole.COVFUN, offset, view.size - offset))
    return Container(group_by_role(sections), linked=False, covmapping_form=form)


def read_symbols(view: View, *prefixes: bytes) -> Iterator[Symbol]:
    return iter(())
