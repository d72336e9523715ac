"""LLVM_PROFILE_FILE patterns in scripts, build files and CI configuration."""

import json
import re

import pytest
import yaml
from identify import identify

from covlint.loading.discovery.kinds import BY_SUFFIX
from covlint.model.options import BuildOptions
from tests.support import tools
from tests.support.checks import get_single_finding, run_check
from tests.support.loading import load_build

EXTRACTED_CASES = [
    ("run.sh", "export LLVM_PROFILE_FILE=a.profraw", "a.profraw"),
    ("run.sh", 'LLVM_PROFILE_FILE="my dir/%p.profraw" ./test # why', "my dir/%p.profraw"),
    ("run.sh", "env A='#' LLVM_PROFILE_FILE='a'-%p; ./test", "a-%p"),
    ("run.sh", "LLVM_PROFILE_FILE=my\\ dir/a ./test", "my dir/a"),
    ("run.sh", 'docker run -e "LLVM_PROFILE_FILE=my dir/a" image', "my dir/a"),
    ("run.sh", 'sh -c "LLVM_PROFILE_FILE=a ./test"', "a"),
    ("run.sh", 'CFLAGS="-O1 -fprofile-instr-generate=a.profraw -g"', "a.profraw"),
    ("run", "#!/usr/bin/env bash\ncc -fprofile-instr-generate=%m x.c", "%m"),
    ("Makefile", "export LLVM_PROFILE_FILE := out/%p.profraw # why", "out/%p.profraw"),
    ("Makefile", "test: export LLVM_PROFILE_FILE = a", "a"),
    ("rules.mk", "test:\n\tLLVM_PROFILE_FILE=a-%p ./test", "a-%p"),
    ("CMakeLists.txt", 'set(ENV{LLVM_PROFILE_FILE} "a b.profraw")', "a b.profraw"),
    (
        "CMakeLists.txt",
        'set_tests_properties(t PROPERTIES ENVIRONMENT "A=1;LLVM_PROFILE_FILE=a;B=2")',
        "a",
    ),
    (
        "tests.cmake",
        "set_property(TEST t PROPERTY ENVIRONMENT_MODIFICATION LLVM_PROFILE_FILE=set:a)",
        "a",
    ),
    ("tests.cmake", "add_compile_options(-fprofile-instr-generate=a)", "a"),
    ("Dockerfile", "ENV A=1 LLVM_PROFILE_FILE=/cov/%p B=2", "/cov/%p"),
    ("Dockerfile.ci", "ENV LLVM_PROFILE_FILE /cov/a.profraw", "/cov/a.profraw"),
    (".env", "LLVM_PROFILE_FILE = my dir/%p # why", "my dir/%p"),
    (".env.ci", 'export LLVM_PROFILE_FILE="a#b"', "a#b"),
    ("ci.yml", "env:\n  LLVM_PROFILE_FILE: a-%p.profraw  # why", "a-%p.profraw"),
    ("ci.yml", 'env: {A: 1, "LLVM_PROFILE_FILE": "%p"}', "%p"),
    ("ci.yml", "env: { LLVM_PROFILE_FILE: a-%p }", "a-%p"),
    ("ci.yml", "LLVM_PROFILE_FILE: >-\n    a-%p", "a-%p"),
    ("ci.yml", '- run: echo "LLVM_PROFILE_FILE=a-%p" >> $GITHUB_ENV', "a-%p"),
    ("ci.yml", "- name: Don't stop\n  run: LLVM_PROFILE_FILE=a ./t", "a"),
    ("ci.yml", "LLVM_PROFILE_FILE:\xa0a", "a"),
    ("pod.yaml", '- name: LLVM_PROFILE_FILE\n  value: "/cov/%p"', "/cov/%p"),
    ("config.toml", '[env]\nLLVM_PROFILE_FILE="a b"', "a b"),
    ("config.toml", 'LLVM_PROFILE_FILE = { value = "%p", relative = true }', "%p"),
    ("run.bat", "set LLVM_PROFILE_FILE=out\\%%p-%%m.profraw", "out\\%p-%m.profraw"),
    ("run.cmd", 'SET "LLVM_PROFILE_FILE=a-%p.profraw"', "a-p.profraw"),
    ("run.ps1", "$env:LLVM_PROFILE_FILE = 'a-%p'", "a-%p"),
    ("run.ps1", '${Env:LLVM_PROFILE_FILE} = "a"', "a"),
    ("run.ps1", '[Environment]::SetEnvironmentVariable("LLVM_PROFILE_FILE", "a", "User")', "a"),
    ("run.ps1", "Set-Item -Path Env:LLVM_PROFILE_FILE -Value 'a-%p'", "a-%p"),
    ("run.bat", 'setx LLVM_PROFILE_FILE "a-%%p" /m', "a-%p"),
    ("ci.yml", "env:\n  LLVM_PROFILE_FILE:  # why\n\n    a-%p", "a-%p"),
    ("ci.yml", "variables:\n  LLVM_PROFILE_FILE:\n    value: a", "a"),
    ("ci.yml", "- {value: a, name: LLVM_PROFILE_FILE}", "a"),
    ("ci.yml", "- {name: LLVM_PROFILE_FILE, value: a}", "a"),
    ("ci.yml", '- run: $env:LLVM_PROFILE_FILE = "a"', "a"),
    ("ci.yml", "- run: set LLVM_PROFILE_FILE=%%p.profraw", "%p.profraw"),
    ("meson.build", "test('t', app, env: ['A=1', 'LLVM_PROFILE_FILE=a b', 'B=2'])", "a b"),
    ("meson.build", "test('t', app, env: {'LLVM_PROFILE_FILE': 'a', 'B': '2'})", "a"),
    ("meson.build", "env.set('LLVM_PROFILE_FILE', 'raw' / 'a' + '-%p')", "raw/a-%p"),
    ("meson.build", "add_project_arguments('-fprofile-instr-generate=a', language: 'c')", "a"),
    ("CMakePresets.json", '{"environment": {"LLVM_PROFILE_FILE": "a\\\\b", "B": "2"}}', "a\\b"),
    ("CMakeUserPresets.json", '{"CMAKE_C_FLAGS": "-fprofile-instr-generate=a -g"}', "a"),
    # The pattern starts with a variable whose directory is the same for all runs.
    ("run.sh", 'LLVM_PROFILE_FILE="$PWD/a" ./test', "$PWD/a"),
    ("run.sh", 'export LLVM_PROFILE_FILE="$(pwd)"/a', "$(pwd)/a"),
    ("run.sh", "out=$(mktemp -d)\nexport LLVM_PROFILE_FILE=${out}/a", "${out}/a"),
    ("run.sh", 'LLVM_PROFILE_FILE="$out/a" ctest', "$out/a"),
    ("run.sh", "out=cov\nexport LLVM_PROFILE_FILE=$PWD/$out/a", "$PWD/$out/a"),
    ("Makefile", "export LLVM_PROFILE_FILE := $(OUT)/a", "$(OUT)/a"),
    ("a.cmake", 'set(ENV{LLVM_PROFILE_FILE} "${CMAKE_BINARY_DIR}/a")', "${CMAKE_BINARY_DIR}/a"),
    ("ci.yml", "LLVM_PROFILE_FILE: ${{ github.workspace }}/a", "${{ github.workspace }}/a"),
    ("run.bat", "set LLVM_PROFILE_FILE=%OUT%\\%%p", "%OUT%\\%p"),
    ("run.bat", "set LLVM_PROFILE_FILE=%~dp0a", "%~dp0a"),
    ("run.ps1", '$env:LLVM_PROFILE_FILE = "$env:TEMP\\a"', "$env:TEMP\\a"),
    ("CMakePresets.json", '"LLVM_PROFILE_FILE": "${sourceDir}/a"', "${sourceDir}/a"),
    (
        "meson.build",
        "e.set('LLVM_PROFILE_FILE', join_paths(meson.current_build_dir(), 'a'))",
        "${meson.current_build_dir()}/a",
    ),
    ("meson.build", "e = ['LLVM_PROFILE_FILE=' + out / 'a']", "${out}/a"),
]
SKIPPED_CASES = [
    ("run.sh", "# LLVM_PROFILE_FILE=a"),
    ("run.sh", "./test # with LLVM_PROFILE_FILE=a"),
    ("run.sh", 'LLVM_PROFILE_FILE="$out/a" ./test'),
    ("run.sh", "LLVM_PROFILE_FILE=a-$(date +%s) ./test"),
    ("run.sh", "LLVM_PROFILE_FILE=a-`hostname` ./test"),
    ("run.sh", "LLVM_PROFILE_FILE=/dev/null ./test"),
    ("run.sh", "LLVM_PROFILE_FILE= ./test"),
    ("run.sh", "MY_LLVM_PROFILE_FILE=a"),
    ("run.sh", "LLVM_PROFILE_FILE=a\\\n-%p"),
    ("run.sh", 'echo "LLVM_PROFILE_FILE=" "$LLVM_PROFILE_FILE"'),
    ("run.sh", '[ "$LLVM_PROFILE_FILE"=a ]'),
    ("run.sh", 'export LLVM_PROFILE_FILE="$PWD/$test.profraw"'),
    ("run.sh", 'export LLVM_PROFILE_FILE="$PWD/$test/a"'),
    ("run.sh", 'export LLVM_PROFILE_FILE="$PWD/$$/a"'),
    ("run.sh", 'export LLVM_PROFILE_FILE="$1/a"'),
    ("run.sh", 'export LLVM_PROFILE_FILE="raw/%m/$PWD/a"'),
    ("run.sh", 'export LLVM_PROFILE_FILE="$(mktemp -d)/a"'),
    ("run.sh", 'for t in a b; do out=raw/$t; export LLVM_PROFILE_FILE="$out/a"; done'),
    ("run.sh", 'run() {\n  local out=$1\n  export LLVM_PROFILE_FILE="$out/a"\n}'),
    ("run.sh", 'out=raw/%m\nexport LLVM_PROFILE_FILE="$out/a"'),
    ("Makefile", "%.run:\n\tLLVM_PROFILE_FILE=$(@D)/a ctest"),
    ("a.cmake", 'function(f out)\nset(ENV{LLVM_PROFILE_FILE} "${out}/a")'),
    ("meson.build", "e = ['LLVM_PROFILE_FILE=a-' + name + '.profraw']"),
    ("meson.build", "e = ['LLVM_PROFILE_FILE=@0@.profraw'.format(name)]"),
    ("meson.build", "e.set('LLVM_PROFILE_FILE', f'@name@.profraw')"),
    ("meson.build", "e.set('LLVM_PROFILE_FILE', fast ? 'a' : '%p')"),
    ("CMakePresets.json", '"LLVM_PROFILE_FILE": null'),
    ("ci.yml", "LLVM_PROFILE_FILE: ${{ matrix.directory }}/a"),
    ("ci.yml", "LLVM_PROFILE_FILE:\n  description: where profiles go"),
    ("ci.yml", "- name: A\n  value: a\n- name: LLVM_PROFILE_FILE\n- value: b"),
    ("run.ps1", '[Environment]::SetEnvironmentVariable("LLVM_PROFILE_FILE", $null)'),
    ("ci.yml", "LLVM_PROFILE_FILE: ${{ matrix.name }}.profraw"),
    ("ci.yml", "LLVM_PROFILE_FILE: a-{{ item }}.profraw"),
    ("ci.yml", "LLVM_PROFILE_FILE: *shared"),
    ("ci.yml", "LLVM_PROFILE_FILE:\nOTHER: a"),
    ("run.bat", "set LLVM_PROFILE_FILE=out\\%NAME%.profraw"),
    ("run.bat", "REM set LLVM_PROFILE_FILE=a"),
    ("run.bat", "set LLVM_PROFILE_FILE=NUL"),
    ("run.ps1", '$env:LLVM_PROFILE_FILE = "a" + $n'),
]


def extract_patterns(name, contents):
    build = load_build([tools.write_file(name, contents)], BuildOptions(), jobs=0).build
    return [(use.directory + use.text, use.position.line) for use in build.pattern_uses]


@pytest.mark.parametrize(("name", "text", "pattern"), EXTRACTED_CASES)
def test_literal_values_are_found_with_their_line(name, text, pattern):
    expected = [(pattern, text.count("\n") + 1)]

    assert extract_patterns(name, text) == expected
    assert extract_patterns(name, "\ufeff" + text.replace("\n", "\r\n") + "\r\n") == expected


@pytest.mark.parametrize(("name", "text"), SKIPPED_CASES)
def test_dynamic_and_disabled_values_are_skipped(name, text):
    assert extract_patterns(name, text + "\n") == []


def test_finding_points_at_the_line():
    finding = get_single_finding(
        tools.write_file("mön script.sh", b"# caf\xe9\n\nLLVM_PROFILE_FILE=a.profraw ./test\n")
    )

    assert (finding.rule, finding.file, finding.line) == ("fixed-profile-name", "mön script.sh", 3)


def test_batch_file_is_corrected_with_doubled_percent_signs():
    assert (
        "`a-p-%%m.profraw`"
        in get_single_finding(tools.write_file("run.bat", "set LLVM_PROFILE_FILE=a-%p.profraw")).fix
    )


def test_tmpdir_of_the_covlint_process_does_not_apply_to_a_script():
    assert run_check(tools.write_file("run.sh", "LLVM_PROFILE_FILE=%t/%p")).findings == []


def test_correction_keeps_the_variable():
    finding = get_single_finding(
        tools.write_file("ci.sh", 'export LLVM_PROFILE_FILE="$PWD/cov.profraw"')
    )

    assert (finding.rule, finding.fix) == ("fixed-profile-name", "use `$PWD/cov-%m.profraw`")


def test_utf16_script_is_checked():
    script = "Write-Host hello\r\n$env:LLVM_PROFILE_FILE = 'a'\r\n"

    assert extract_patterns("run.ps1", script.encode("utf-16")) == [("a", 2)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('export LLVM_PROFILE_FILE="$1"', True),
        ("llvm-cov report app", True),
        ('# LLVM_PROFILE_FILE=a\nexec .libs/app "$@"', False),
    ],
)
def test_wrapper_around_a_program_has_no_coverage_settings(text, expected):
    build = load_build(
        [tools.write_file("app", f"#!/bin/sh\n{text}")], BuildOptions(), jobs=0
    ).build

    assert [script.has_coverage_settings for script in build.inputs] == [expected]


def read_documented_names():
    docs = (tools.SAMPLES.parent / "docs/patterns.md").read_text(encoding="utf-8")
    table = docs.partition("| Kind | Names |")[2].partition("\n\n")[0]
    return [name.replace("*", "x") for name in re.findall(r"`([\w.*]+)`", table)]


def test_pattern_hook_selects_and_checks_every_documented_file_name():
    hooks = yaml.safe_load((tools.SAMPLES.parent / ".pre-commit-hooks.yaml").read_text())
    (hook,) = (hook for hook in hooks if hook["id"] == "covlint-patterns")
    flag = "'-fprofile-instr-generate=a.profraw'"
    names = [tools.write_file(name, flag) for name in read_documented_names()]
    names.append(tools.write_file("not-executable", f"#!/bin/sh\n{flag}"))
    unrelated_paths = [tools.write_file("README.md", flag), tools.write_file("empty.txt", "")]
    result = tools.run_covlint(
        *hook["entry"].split()[1:], "--format", "json", *names, *unrelated_paths
    )

    assert len(names) > 30
    assert [name for name in names if set(hook["types"]) - identify.tags_from_path(name)] == []
    assert sorted(finding["path"] for finding in json.loads(result.stdout)["findings"]) == sorted(
        names
    )
    assert tools.run_covlint(*hook["entry"].split()[1:], *unrelated_paths).returncode == 0


@pytest.mark.parametrize("suffix", BY_SUFFIX)
def test_hook_selects_every_profile_suffix_even_with_text_contents(suffix):
    hooks = yaml.safe_load((tools.SAMPLES.parent / ".pre-commit-hooks.yaml").read_text())
    (hook,) = (hook for hook in hooks if hook["id"] == "covlint")
    corrupt_path = tools.write_file(f"a{suffix}", "main\n1\n2\n5\n")
    tags = identify.tags_from_path(corrupt_path)

    assert tags >= set(hook["types"])
    assert tags.isdisjoint(hook["exclude_types"])
    assert tools.run_covlint(*hook["entry"].split()[1:], corrupt_path).returncode == 1
