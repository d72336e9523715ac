name: covlint
description: Check LLVM coverage data, and report, compare or merge it
inputs:
  paths:
    description: Files and directories, one per line. The default is what the configuration names.
    default: ""
  args:
    description: More options for `covlint check`, split at white space. The report, the diff and the merge get those that they share.
    default: ""
  sarif:
    description: Also write SARIF to this file.
    default: ""
  merge:
    description: After the check, run `covlint merge` into this directory. The merge then decides whether the step fails.
    default: ""
  report:
    description: If `true`, run `covlint report` after the check, and write it to the job summary. The report then decides whether the step fails.
    default: "false"
  report-args:
    description: More options for `covlint report`, split at white space, such as `--fail-under 80 --output lcov:lcov.info`.
    default: ""
  base:
    description: A directory that `covlint merge` wrote. After the check, run `covlint diff` against it. The diff then decides whether the step fails.
    default: ""
  diff-args:
    description: More options for `covlint diff`, split at white space, such as `--fail-under-changed 80`.
    default: ""
outputs:
  check-status:
    description: The exit status of `covlint check`.
    value: ${{ steps.check.outputs.status }}
  object:
    description: With `merge`, the object to pass to llvm-cov.
    value: ${{ steps.merge.outputs.object }}
  profile:
    description: With `merge`, the profile to pass to llvm-cov.
    value: ${{ steps.merge.outputs.profile }}
  report-status:
    description: With `report`, the exit status of `covlint report`.
    value: ${{ steps.report.outputs.status }}
  coverage:
    description: With `report`, the percentage of covered lines, such as `87.5`.
    value: ${{ steps.report.outputs.coverage }}
  diff-status:
    description: With `base`, the exit status of `covlint diff`.
    value: ${{ steps.diff.outputs.status }}
  comment:
    description: With `base`, the path of the diff in Markdown, to post as a pull-request comment.
    value: ${{ steps.diff.outputs.comment }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.15"
        update-environment: false
    - name: Install covlint
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # A container job mounts this Python at another path, so it cannot find libpython.
        # A launcher script sets LD_LIBRARY_PATH, which leaves the job's environment unchanged.
        LD_LIBRARY_PATH="$(dirname "$PYTHON")/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        export LD_LIBRARY_PATH
        "$PYTHON" -m venv "$RUNNER_TEMP/covlint"
        venv_python=("$RUNNER_TEMP"/covlint/[bS]*/python)
        "${venv_python[0]}" -m pip install --quiet "$GITHUB_ACTION_PATH"
        printf 'LD_LIBRARY_PATH=%q exec %q -P -m covlint "$@"\n' \
          "$LD_LIBRARY_PATH" "${venv_python[0]}" >"$RUNNER_TEMP/covlint-run"
    - id: check
      name: Check coverage data
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
        SARIF: ${{ inputs.sarif }}
        MERGE: ${{ inputs.merge }}
        REPORT: ${{ inputs.report }}
        BASE: ${{ inputs.base }}
      run: |
        if [[ ! $REPORT =~ ^(true|false|)$ ]]; then
          echo '::error title=covlint::the input "report" must be true or false'
          exit 2
        fi
        read -r -d '' -a options <<<"$ARGS" || true
        # Save the arguments that the later commands share with the check, one per line.
        shared='^--(llvm|llvm-cov|arch|config|exclude|ignore-filename-regex|path-equivalence|compilation-dir)'
        for ((i = 0; i < ${#options[@]}; i++)); do
          if [[ ${options[i]} =~ $shared$ ]]; then
            printf '%s\n' "${options[i]}" "${options[++i]}"
          elif [[ ${options[i]} =~ $shared= || ${options[i]} = --isolated ]]; then
            printf '%s\n' "${options[i]}"
          fi
        done >"$RUNNER_TEMP/covlint-arguments"
        options+=(--format github)
        if [[ $REPORT != true && -z $BASE ]]; then options+=(--output "markdown:$GITHUB_STEP_SUMMARY"); fi
        if [ -n "$SARIF" ]; then options+=(--output "sarif:$SARIF"); fi
        if [ -n "$PATHS" ]; then
          printf '%s\n' "$PATHS" >"$RUNNER_TEMP/covlint-paths"
          printf '%s\n' "@$RUNNER_TEMP/covlint-paths" >>"$RUNNER_TEMP/covlint-arguments"
          options+=("@$RUNNER_TEMP/covlint-paths")
        fi
        status=0
        bash "$RUNNER_TEMP/covlint-run" check "${options[@]}" || status=$?
        echo "status=$status" >>"$GITHUB_OUTPUT"
        # Findings describe the report of LLVM's tools, which the later commands replace.
        if [[ $status = 1 && (-n $MERGE || -n $BASE || $REPORT = true) ]]; then status=0; fi
        exit "$status"
    - id: report
      name: Report coverage
      if: inputs.report == 'true'
      shell: bash
      env:
        REPORT_ARGS: ${{ inputs.report-args }}
      run: |
        read -r -d '' -a options <<<"$REPORT_ARGS" || true
        while IFS= read -r argument; do options+=("$argument"); done <"$RUNNER_TEMP/covlint-arguments"
        summary=$RUNNER_TEMP/covlint-summary.md
        rm -f "$summary"
        status=0
        bash "$RUNNER_TEMP/covlint-run" report --output "markdown:$summary" "${options[@]}" || status=$?
        echo "status=$status" >>"$GITHUB_OUTPUT"
        if [ "$status" -le 1 ]; then
          cat "$summary" >>"$GITHUB_STEP_SUMMARY"
          sed -n '1s/^## covlint coverage: \([0-9.]*\)%.*/coverage=\1/p' "$summary" >>"$GITHUB_OUTPUT"
        fi
        exit "$status"
    - id: diff
      name: Compare coverage with the base
      if: ${{ !cancelled() && inputs.base != '' && steps.check.outcome == 'success' }}
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        DIFF_ARGS: ${{ inputs.diff-args }}
      run: |
        comment=$RUNNER_TEMP/covlint-diff.md
        rm -f "$comment"
        # The base is the first positional argument, even if its name starts with a dash.
        if [[ $BASE = -* ]]; then BASE=./$BASE; fi
        read -r -d '' -a options <<<"$DIFF_ARGS" || true
        while IFS= read -r argument; do options+=("$argument"); done <"$RUNNER_TEMP/covlint-arguments"
        status=0
        bash "$RUNNER_TEMP/covlint-run" diff "$BASE" --format github --output "markdown:$comment" "${options[@]}" || status=$?
        echo "status=$status" >>"$GITHUB_OUTPUT"
        if [ "$status" -le 1 ]; then
          cat "$comment" >>"$GITHUB_STEP_SUMMARY"
          echo "comment=$comment" >>"$GITHUB_OUTPUT"
        fi
        exit "$status"
    - id: merge
      name: Merge coverage data
      # It also runs after a report or a diff that is below its threshold.
      if: ${{ !cancelled() && inputs.merge != '' && steps.check.outcome == 'success' }}
      shell: bash
      env:
        MERGE: ${{ inputs.merge }}
      run: |
        options=(-o "$MERGE")
        while IFS= read -r argument; do options+=("$argument"); done <"$RUNNER_TEMP/covlint-arguments"
        # The runner must not interpret names from the inputs as workflow commands.
        resume_token=covlint-$RANDOM$RANDOM$RANDOM$RANDOM
        echo "::stop-commands::$resume_token"
        status=0
        bash "$RUNNER_TEMP/covlint-run" merge "${options[@]}" 2>&1 || status=$?
        echo "::$resume_token::"
        if [ "$status" -le 1 ]; then
          printf 'object=%s/coverage.o\nprofile=%s/coverage.profdata\n' "$MERGE" "$MERGE" >>"$GITHUB_OUTPUT"
        fi
        exit "$status"
