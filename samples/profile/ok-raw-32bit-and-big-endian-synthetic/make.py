import hashlib
import os
import struct
from pathlib import Path

os.makedirs("raw", exist_ok=True)
FUNCS = [(b"alpha", 0x11, [7, 3]), (b"beta", 0x22, [5])]
for tag, e, wide in ("32-little", "<", False), ("32-big", ">", False), ("64-big", ">", True):
    fmt = e + "QQ" + ("4Q" if wide else "4I") + "I3H2xI"
    size, delta, data, counts = struct.calcsize(fmt), 0x1000, b"", b""
    for i, (name, shape, cs) in enumerate(FUNCS):
        ref = int.from_bytes(hashlib.md5(name).digest()[:8], "little")
        data += struct.pack(
            fmt, ref, shape, delta - i * size + len(counts), 0, 0, 0, len(cs), 0, 0, 0, 0
        )
        counts += struct.pack(f"{e}{len(cs)}Q", *cs)
    text = b"\1".join(f[0] for f in FUNCS)
    names = bytes([len(text), 0]) + text
    magic = 0xFF6C70726F667281 if wide else 0xFF6C70726F665281
    head = struct.pack(
        e + "16Q",
        magic,
        10,
        0,
        len(FUNCS),
        0,
        len(counts) // 8,
        0,
        0,
        0,
        len(names),
        delta,
        0,
        0,
        0,
        0,
        2,
    )
    Path(f"raw/{tag}.profraw").write_bytes(head + data + counts + names + bytes(-len(names) % 8))
