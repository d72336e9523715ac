"""The library functions that affect whether a profile is written and is correct."""

from collections.abc import Iterable

FUNCTIONS_BY_CATEGORY = frozendict(
    {
        "fork": b"fork vfork _Fork forkpty daemon",
        "exec": b"execl execle execlp execv execve execvp execvpe execveat fexecve"
        b" _execl _execle _execlp _execv _execve _execvp _execvpe",
        "_exit": b"_exit _Exit quick_exit",
        "threads": b"pthread_create thrd_create CreateThread _beginthread _beginthreadex"
        b" __kmpc_fork_call GOMP_parallel GOMP_parallel_start",
        "setjmp": b"setjmp _setjmp _setjmp3 _setjmpex __intrinsic_setjmp __intrinsic_setjmpex"
        b" sigsetjmp __sigsetjmp longjmp _longjmp siglongjmp __longjmp_chk",
    }
)
CATEGORY_BY_FUNCTION = frozendict(
    {name: category for category, names in FUNCTIONS_BY_CATEGORY.items() for name in names.split()}
)
# libstdc++'s std::thread, whose parameters differ by release. libc++ calls pthread_create inline.
STD_THREAD_START_PREFIX = b"_ZNSt6thread15_M_start_thread"
PREFIXES = (*CATEGORY_BY_FUNCTION, STD_THREAD_START_PREFIX)
# A static C library contains these for its startup and exit code, in every program.
STATIC_LIBC_CALLS = frozenset({"_exit", "setjmp"})


def classify_calls(functions: Iterable[bytes]) -> frozenset[str]:
    """Return the categories of the symbol names `functions`.

    The profile runtime calls none of them.
    """
    categories = (
        "threads" if name.startswith(STD_THREAD_START_PREFIX) else CATEGORY_BY_FUNCTION.get(name)
        for name in functions
    )
    return frozenset(filter(None, categories))
