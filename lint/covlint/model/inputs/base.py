"""The base class of all inputs."""

from collections.abc import Hashable

from covlint.formats.defects import Defect
from covlint.model.locations import InputLocation
from covlint.toolchain.releases import Release


class Input:
    """A file that gets a verdict: an object, a profile, a gcov file or a script."""

    kind = "file"
    # If not None, it is equal for inputs that rules for single inputs cannot tell apart.
    content_key: Hashable = None

    def __init__(
        self,
        path: str,
        is_explicit: bool,
        release: Release,
        member: str | None = None,
        skipped: bool = False,
    ) -> None:
        self.path, self.member = path, member
        # named on the command line, so checked as if passed to the tool
        self.is_explicit = is_explicit
        self.release = release
        self.skipped = skipped  # it has no coverage data, and is not explicit

    @property
    def label(self) -> str:
        return f"{self.path}({self.member})" if self.member else self.path

    @property
    def function_count(self) -> int | None:
        return None

    @property
    def all_defects(self) -> list[Defect]:
        """The defects that its decoders recorded. A rule must report each of them."""
        return list(getattr(self, "defects", ()))

    def get_location(self, offset: int | None = None) -> InputLocation:
        return InputLocation(self.path, self.member, offset)

    def get_parts(self) -> dict[type, object | None]:
        """Return the parts that rules can request, by type; None if a part did not decode."""
        return {type(self): self}
