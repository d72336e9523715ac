"""`covlint explain` and `covlint rules`."""

from typing import Annotated

from typer import Argument

from covlint.cli import console
from covlint.cli.options import SimpleFormat, TextOrJson
from covlint.support.errors import CovlintError
lazy from covlint.engine.messages import find_rules_for_message
lazy from covlint.engine.registry import RETIRED_RULES, load_rules, make_unknown_name_error
lazy from covlint.output import rules as rules_output


def run_explain(
    words: Annotated[
        list[str],
        Argument(
            metavar="RULE|MESSAGE",
            help="A rule, or a message from an LLVM tool, gcov, gcovr or lcov.",
        ),
    ],
) -> None:
    """Explain a rule, or an error message of an LLVM tool."""
    explanation = _explain_query(" ".join(words))
    with console.open_stdout() as out:
        out.write(explanation)


def list_rules(output_format: SimpleFormat = TextOrJson.TEXT) -> None:
    """List the rules."""
    with console.open_stdout() as out:
        if output_format is TextOrJson.JSON:
            rules_output.write_json(out)
        else:
            rules_output.write_list(out, console.get_terminal_width())


def _explain_query(query: str) -> str:
    """Return the explanation of a rule name or a tool's message. Raise if `query` is neither."""
    if query in RETIRED_RULES:
        return (
            f"{query} is retired: it reports nothing, but a configuration may still name it.\n"
            "CHANGELOG.md says what replaces it.\n"
        )
    rules, width = load_rules(), console.get_terminal_width()
    if query in rules:
        return rules_output.format_explanation(rules[query], width)
    if matches := find_rules_for_message(query, rules.values()):
        heading = "`covlint check` on the files will say which of these it is, and where.\n\n"
        return heading + "\n".join(rules_output.format_explanation(rule, width) for rule in matches)
    if " " in query.strip():
        raise CovlintError("this message is not known; `covlint check` may still find its cause")
    raise make_unknown_name_error("rule or message", query, rules)
