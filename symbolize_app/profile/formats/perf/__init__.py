"""Linux's perf.data, as a file or from a pipe, read in one pass.

`file.py` takes the records out of the file, `events.py` knows their layout, `recording.py` adds up
the samples, and `to_profile.py` makes a profile of them. The format is described in
Linux's tools/perf/Documentation/perf.data-file-format.txt.
"""

from __future__ import annotations

import struct

from symbolize_app.profile.formats.builder import Reading
from symbolize_app.profile.formats.content import Content
from symbolize_app.profile.formats.perf import file
from symbolize_app.profile.formats.perf.recording import Recording
from symbolize_app.profile.formats.perf.to_profile import to_reading
from symbolize_app.profile.formats.problems import Corrupt
from symbolize_app.util import limits
from symbolize_app.util.streams import ChunkReader


def recognizes(head: bytes) -> bool:
    return head.startswith((file.MAGIC, file.MAGIC[::-1]))


def read_stream(content: Content) -> Reading:
    source, recording = ChunkReader(content.chunks(limits.STREAM_BYTES)), Recording()
    try:
        file.read(source, recording)
    except struct.error:
        raise Corrupt(f"a record before byte {source.position:,} is too short") from None
    return to_reading(recording)
