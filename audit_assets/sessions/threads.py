"""Works out which records belong together, from an index that is far smaller than they are.

A *thread* is a set of records that must share a session: a trace, or the copies of one message. A *conversation*
is all the threads that resolve to one session id. It becomes one session, or several if it restarts.
"""

import polars as pl


def index_threads(records: pl.DataFrame) -> pl.DataFrame:
    """One row for each thread, session id that its records state, day, and whatever decides how text is kept."""
    return records.group_by("thread", "session_id", "day", "agent", "service", "user_id", "kept_as").agg(
        trace_id=pl.col("trace_id").min(),
        first_ts=pl.col("ts").min(),
        last_ts=pl.col("ts").max(),
        records=pl.len(),
    )


def connected(index: pl.LazyFrame, seeds: pl.DataFrame) -> pl.DataFrame:
    """The rows of the index that are tied to `seeds` through any chain of shared threads and session ids."""
    found = seeds
    while True:
        threads, sessions = found["thread"].unique(), found["session_id"].drop_nulls().unique()
        is_tied = pl.col("thread").is_in(threads.implode()) | pl.col("session_id").is_in(sessions.implode())
        found = index.filter(is_tied).collect()
        if (found["thread"].n_unique(), found["session_id"].drop_nulls().n_unique()) == (len(threads), len(sessions)):
            return found


def with_conversations(index: pl.DataFrame) -> pl.DataFrame:
    """Add each row's `conversation`, and whether a producer named it.

    A thread that states several ids takes its earliest record's, which in a trace is the one nearest the root.
    A resumed session's copies tie with the originals, and go to the session that ended first: the original.
    """
    stated = (
        index.drop_nulls("session_id")
        .with_columns(session_last_ts=pl.col("last_ts").max().over("session_id"))
        .sort("first_ts", "session_last_ts", "session_id", nulls_last=True)
        .unique("thread", keep="first")
        .select("thread", stated_id="session_id")
    )
    return (
        index.join(stated, on="thread", how="left")
        .with_columns(
            conversation=pl.coalesce("stated_id", pl.col("trace_id").min().over("thread"), "thread"),
            is_named=pl.col("stated_id").is_not_null(),
        )
        .drop("stated_id")
    )
