import pytest

pytest.register_assert_rewrite("tests.support")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        # pytest-xdist starts a thread in each worker. Subprocesses still check this warning.
        config.addinivalue_line(
            "filterwarnings", "ignore:This process .* is multi-threaded:DeprecationWarning"
        )


@pytest.fixture(autouse=True)
def fail_on_subprocess_warnings(monkeypatch):
    """Make each warning an error in the Python processes that a test starts."""
    monkeypatch.setenv("PYTHONWARNINGS", "error")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run each test in an empty directory, without the variables that affect profiles or color."""
    monkeypatch.chdir(tmp_path)
    for name in ("LLVM_PROFILE_FILE", "TMPDIR", "FORCE_COLOR", "NO_COLOR", "GCOV_PREFIX"):
        monkeypatch.delenv(name, raising=False)
