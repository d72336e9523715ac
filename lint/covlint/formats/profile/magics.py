"""The magic numbers of profiles."""

INDEXED_MAGIC = b"\xfflprofi\x81"
# Magic as stored in the file -> (byte order, pointer size).
RAW_MAGICS = frozendict(
    {
        b"\x81rforpl\xff": ("<", 8),
        b"\xfflprofr\x81": (">", 8),
        b"\x81Rforpl\xff": ("<", 4),
        b"\xfflprofR\x81": (">", 4),
    }
)
