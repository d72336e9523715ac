"""Classify the sentences in the `problems` of an artifact's metadata."""


def is_missing_flags_problem(problem: str) -> bool:
    """Return whether `problem` omits whole sources, and changes no other count."""
    return problem.endswith(("[uninstrumented-source]", "[uninstrumented-library]"))
