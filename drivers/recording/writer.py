"""Events into an MCAP stream."""

from typing import IO

from mcap.writer import Writer

from .schema import TOPICS, Event, file_descriptor_set

# The writer keeps an index entry for each chunk, so small ones would add up over a long case.
_CHUNK_BYTES = 4 * 2**20


class EventWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._writer = Writer(file, chunk_size=_CHUNK_BYTES)
        self._writer.start()
        schema = file_descriptor_set()
        self._channels = {
            kind: self._writer.register_channel(
                topic,
                "protobuf",
                self._writer.register_schema(kind.DESCRIPTOR.full_name, "protobuf", schema),
            )
            for topic, kind in TOPICS.items()
        }

    def write(self, time_ns: int, event: Event) -> None:
        channel = self._channels[type(event)]
        self._writer.add_message(channel, time_ns, event.SerializeToString(), time_ns)

    def flush(self) -> None:
        """All that was written so far can now be read, even if `finish` never comes."""
        self._writer.flush()  # type: ignore[no-untyped-call]

    def finish(self) -> None:
        """Add the index."""
        self._writer.finish()  # type: ignore[no-untyped-call]
