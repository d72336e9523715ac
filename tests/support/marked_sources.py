"""Build one source into `build/app`, and run it. `// count: N` marks a line's actual count."""

import re
from pathlib import Path

from tests.support import tools
from tests.support.reports import export_standard_report, parse_line_counts, run_program

PROC_MACROS = """\
extern crate proc_macro;
use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

#[proc_macro_attribute]
pub fn traced(_: TokenStream, item: TokenStream) -> TokenStream {
    let mut tokens: Vec<TokenTree> = item.into_iter().collect();
    let mut body: TokenStream = "let _entered = 1;".parse().unwrap();
    body.extend(tokens.pop());
    tokens.push(Group::new(Delimiter::Brace, body).into());
    tokens.into_iter().collect()
}

#[proc_macro_attribute]
pub fn unchanged(_: TokenStream, item: TokenStream) -> TokenStream { item }

const LOAD: &str = "impl Port { fn load(text: &str) -> Result<Port, std::num::ParseIntError> \\
    { let number = text.parse()?; Ok(Port(number)) } }";

#[proc_macro_derive(Load)]
pub fn load(_: TokenStream) -> TokenStream { LOAD.parse().unwrap() }

#[proc_macro_derive(MarkedLoad)]
pub fn marked_load(_: TokenStream) -> TokenStream {
    format!("#[automatically_derived] {LOAD}").parse().unwrap()
}
"""


def rerun_program():
    """Delete the old profiles, and run `build/app`."""
    for path in Path("build").rglob("*.profraw"):
        path.unlink()
    run_program("build/app")


def build_and_run(name, source, *flags, release=22):
    """Compile `source` as the file `name`. A Rust source can use `PROC_MACROS` as `marks`."""
    Path("build").mkdir(exist_ok=True)
    if name.endswith(".rs"):
        command = [tools.require_tool("rustc"), "--edition=2024", "-Cinstrument-coverage"]
        if "marks::" in source:
            if not Path("libmarks.so").exists():
                macro_path = tools.write_file("marks.rs", PROC_MACROS)
                tools.run_command(command[0], "--crate-type=proc-macro", macro_path)
            command.append("--extern=marks=libmarks.so")
    else:
        driver, standard = ("clang++", "c++20") if name.endswith(".cpp") else ("clang", "gnu17")
        compiler = tools.require_tool(f"{driver}-{release}")
        command = [compiler, f"-std={standard}", *tools.COVERAGE_FLAGS]
    tools.run_command(*command, tools.write_file(name, source), *flags, "-o", "build/app")
    rerun_program()


def parse_marked_counts(source):
    """Return the count of each marked line by line number; None for `// count: none`."""
    matches = (re.search(r"// count: (\w+)", line) for line in source.splitlines())
    return {
        line: None if match[1] == "none" else int(match[1])
        for line, match in enumerate(matches, 1)
        if match
    }


def export_marked_counts(name, source, **tool):
    """Return llvm-cov's counts of the marked lines of the file `name`, by line number."""
    profiles = Path("build").rglob("*.profraw")
    counts = parse_line_counts(export_standard_report(["build/app"], profiles, **tool))
    return {line: counts.get((name, line)) for line in parse_marked_counts(source)}
