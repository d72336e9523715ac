- id: covlint
  name: covlint (committed binaries and profiles)
  description: Checks each committed binary, profile and gcov file on its own. It sees no build output.
  language: python
  language_version: python3.15
  entry: covlint check --committed
  # Text profiles (.proftext) have no type, so this takes every file but the usual kinds of script.
  types: [file]
  exclude_types: [shell, batch, powershell, makefile, cmake, meson, dockerfile, yaml, toml, json]
  require_serial: true

- id: covlint-patterns
  name: covlint (profile patterns in scripts)
  description: Checks LLVM_PROFILE_FILE values and llvm-cov calls in scripts, build files and CI configuration.
  language: python
  language_version: python3.15
  entry: covlint check --committed --fail-on warning
  # pre-commit has no type for several kinds of script. covlint picks them by name, and passes the rest.
  types: [text]
  require_serial: true

- id: covlint-build
  name: covlint (the last build)
  description: Checks the paths in the configuration. They hold the last build, not the change being pushed.
  language: python
  language_version: python3.15
  entry: covlint check --show-age
  stages: [pre-push, manual]
  always_run: true
  pass_filenames: false
  verbose: true
  minimum_pre_commit_version: "3.2.0"
