"""A task's journal, kept on the driver while a worker writes a copy of it."""

from toolscript.durable.store import Store

Row = tuple[int, str, bytes, int]

_PAGE_BYTES = 4 * 1024 * 1024


class Replica(Store):
    """A journal whose entries can be read and written as they are stored, with their ids and checksums."""

    def rows_after(self, last: int) -> list[Row]:
        """The next page of entries, or none."""
        rows, size = [], 0
        with self._guarded():
            cursor = self._db.execute(
                "SELECT id, kind, body, crc FROM entries WHERE id > ? ORDER BY id", [last]
            )
            while size < _PAGE_BYTES and (row := cursor.fetchone()):
                rows.append(row)
                size += len(row[2]) + 64
            cursor.close()
        return rows

    def add_rows(self, rows: list[Row], *, sync: bool = False) -> None:
        """Commit a page at once. With `sync` it survives a power cut."""
        with self._guarded():
            self._upgrade()
            self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._db.execute("BEGIN")
            self._db.executemany("INSERT INTO entries (id, kind, body, crc) VALUES (?, ?, ?, ?)", rows)
            # Each saved state holds the whole conversation, and replaces the one before.
            self._db.execute(
                "DELETE FROM entries WHERE kind = 'state' AND id < (SELECT max(id) FROM entries WHERE kind = 'state')"
            )
            self._db.execute("COMMIT")
