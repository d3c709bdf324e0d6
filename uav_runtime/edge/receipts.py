"""Counts a store's deliveries, by which a drone tells what the store lacks. `protocol/search_notes.py` has the rule."""

from uav_runtime.report.storage.database import ResultsDatabase

MOST_EPOCHS = 200  # that a drone is told of. It sends again, once, whatever it still keeps from before those.


def counts(database: ResultsDatabase) -> dict[int, int]:
    """By epoch."""
    return dict(database.sql.execute("SELECT epoch, count FROM receipts ORDER BY id DESC LIMIT ?", [MOST_EPOCHS]))


def count_one(database: ResultsDatabase, epoch: int) -> int:
    """Call it in the transaction that stores the delivery."""
    upsert = "INSERT INTO receipts (epoch, count) VALUES (?, 1) ON CONFLICT (epoch) DO UPDATE SET count = count + 1"
    database.sql.execute(upsert, [epoch])
    return int(database.sql.execute("SELECT count FROM receipts WHERE epoch = ?", [epoch]).fetchone()[0])
