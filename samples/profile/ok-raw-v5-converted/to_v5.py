"""Turn a version 4 raw profile into version 5 by adding the two padding words."""

import struct
import sys
from pathlib import Path

path = Path(sys.argv[1])
old = path.read_bytes()
magic, _, records, counters, *rest = struct.unpack_from("<8Q", old)
path.write_bytes(struct.pack("<10Q", magic, 5, records, 0, counters, 0, *rest) + old[64:])
