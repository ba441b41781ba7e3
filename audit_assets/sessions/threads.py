"""Works out which records belong together, from an index that is far smaller than they are.

A *thread* is a set of records that must share a session: a trace, or the copies of one message. A *conversation*
is all the threads that resolve to one session id. It becomes one session, or several if it restarts. A *family* is the
conversations that tell of the same calls, and so must be built together.
"""

import polars as pl

from audit_assets.masking.hashing import in_hex
from audit_assets.sessions.links import components, is_step, links_of, related_threads
from audit_assets.tables.declaration import TIMESTAMP
from audit_assets.tables.vocabulary import FILE_SESSION

_OF_THREADS = ("thread", "session_id", "day", "agent", "service", "user_id", "kept_as")
_OF_LINKS = pl.Schema(
    dict.fromkeys(("link", "own", "user"), pl.UInt64())
    | dict.fromkeys(("role", "observer", "model"), pl.String())
    | dict.fromkeys(("input_tokens", "output_tokens", "position"), pl.Int64())
)
INDEX_SCHEMA = pl.Schema(
    dict.fromkeys((*_OF_THREADS, "trace_id", "batch"), pl.String())
    | {
        "thread": pl.Binary(),
        "day": pl.Date(),
        "first_ts": TIMESTAMP,
        "last_ts": TIMESTAMP,
        "records": pl.UInt32(),
        **_OF_LINKS,
    }
)
# Each search reads the index to follow one more tie. For a longer chain it is cheaper to hold all of it.
_MOST_SEARCHES = 12
_is_link = pl.col("link").is_not_null()


def index_threads(records: pl.DataFrame) -> pl.DataFrame:
    """A row for each thread, session id that its records state, day, and whatever decides how text is kept.

    Then a row for each link, which stands for no records.
    """
    threads = records.group_by(_OF_THREADS).agg(
        trace_id=pl.col("trace_id").min(), first_ts=pl.col("ts").min(), last_ts=pl.col("ts").max(), records=pl.len()
    )
    links = (
        links_of(records, "thread", "day")
        .group_by("thread", "day", "link", "role", "observer", "own", "first_ts")
        .agg(pl.col("model", "user", "input_tokens", "output_tokens", "position", "last_ts").max())
        .with_columns(records=pl.lit(0, pl.UInt32))
    )
    return pl.concat([threads, links], how="diagonal")


def in_memory(index: pl.LazyFrame) -> pl.DataFrame:
    """Without the links that only one thread has, which are most of its rows."""
    links = index.drop_nulls("link").select("link", by=pl.col("thread").hash())
    shared = (
        links.group_by("link")
        .agg(is_shared=pl.min("by") != pl.max("by"))
        .filter("is_shared")
        .collect(engine="streaming")
    )
    return index.filter(~_is_link | is_step | pl.col("link").is_in(shared["link"].implode())).collect(
        engine="streaming"
    )


def connected(index: pl.LazyFrame, seeds: pl.DataFrame) -> pl.DataFrame:
    """The rows of the index that are tied to `seeds` through any chain of shared threads, session ids and links."""
    threads, sessions = seeds["thread"].unique(), seeds["session_id"].drop_nulls().unique()
    for _ in range(_MOST_SEARCHES):
        is_tied = pl.col("thread").is_in(threads.implode()) | pl.col("session_id").is_in(sessions.implode())
        found = index.filter(is_tied).collect()
        known = len(threads), len(sessions)
        threads = pl.concat([threads, found["thread"]]).unique()
        sessions = pl.concat([sessions, found["session_id"].drop_nulls()]).unique()
        if (len(threads), len(sessions)) == known:
            threads = pl.concat([threads, _linked(index, found)]).unique()
        if (len(threads), len(sessions)) == known:
            return in_memory(found.lazy())
    return _all_connected(in_memory(index), threads)


def _all_connected(index: pl.DataFrame, threads: pl.Series) -> pl.DataFrame:
    named = index.drop_nulls("session_id").select(node="thread", other=pl.col("thread").min().over("session_id"))
    roots = components(pl.concat([named.unique(), related_threads(index).select(node="thread", other="other")]))
    tied = roots.filter(pl.col("node").is_in(threads.implode()).any().over("root"))["node"]
    return index.filter(pl.col("thread").is_in(pl.concat([threads, tied]).implode()))


def _linked(index: pl.LazyFrame, found: pl.DataFrame) -> pl.Series:
    """The threads that a link ties to one of these."""
    own, links = found["thread"].unique(), found["link"].drop_nulls().unique()
    if links.is_empty():
        return own.clear()
    # By the link alone, so that most files' threads are never decoded.
    others = index.filter(pl.col("link").is_in(links.implode())).select("thread", "link").collect()
    if (others := others.filter(~pl.col("thread").is_in(own.implode()))).is_empty():
        return own.clear()
    sharing = pl.concat([others["thread"], found.join(others, on="link", how="semi")["thread"]])
    # A run's length shows only in all of its links.
    pairs = related_threads(index.filter(_is_link, pl.col("thread").is_in(sharing.implode())).collect())
    touching = pairs.filter(pl.any_horizontal(pl.col("thread", "other").is_in(own.implode())))
    return pl.concat([touching["thread"], touching["other"]])


def with_conversations(index: pl.DataFrame) -> pl.DataFrame:
    """The rows that are no links, each with its `conversation`, its `family`, and whether a producer named it.

    A thread that states several ids takes its earliest record's, which in a trace is the one nearest the root.
    A resumed session's copies tie with the originals, and go to the session that ended first: the original.
    """
    links, index = index.filter(_is_link), index.filter(~_is_link).drop(_OF_LINKS.names())
    stated = (
        index.select("thread", "session_id", "first_ts", session_last_ts=pl.col("last_ts").max().over("session_id"))
        .drop_nulls("session_id")
        .sort("first_ts", "session_last_ts", "session_id", nulls_last=True)
        .unique("thread", keep="first")
        .select("thread", stated_id="session_id")
    )
    threads = (
        index.join(stated, on="thread", how="left")
        .with_columns(
            conversation=pl.coalesce("stated_id", pl.col("trace_id").min().over("thread"), in_hex("thread")),
            is_named=pl.col("stated_id").is_not_null(),
        )
        .drop("stated_id")
    )
    # A link within one conversation ties nothing, and judging links is most of the work.
    homes = threads.select("thread", home=pl.col("conversation").hash()).unique("thread")
    links = links.join(homes, on="thread", how="left")
    pairs = related_threads(links.filter(is_step | (pl.min("home") != pl.max("home")).over("link")))
    threads = threads.with_columns(is_superseded=pl.col("thread").is_in(pairs.filter("is_prefix")["thread"].implode()))
    if pairs.is_empty():
        return threads.with_columns(family="conversation", is_adopted=False)
    threads = _adopted(threads, _between_conversations(threads, pairs.filter(~pl.col("is_prefix"))))
    families = components(_between_conversations(threads, pairs))
    return (
        threads.join(families, left_on="conversation", right_on="node", how="left")
        .with_columns(family=pl.coalesce("root", "conversation"))
        .drop("root")
    )


def _between_conversations(threads: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    of_thread = threads.select("thread", "conversation").unique()
    return (
        pairs.join(of_thread, on="thread")
        .join(of_thread, left_on="other", right_on="thread")
        .select(node="conversation", other="conversation_right")
        .filter(pl.col("node") != pl.col("other"))
        .unique()
    )


def _adopted(threads: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Conversations that nobody named join the earliest named one that they are tied to, else the earliest of them."""
    known = threads.group_by(other="conversation").agg(pl.col("first_ts").min(), pl.col("is_named").any())
    known = known.with_columns(is_own=pl.col("is_named") & ~pl.col("other").str.starts_with(FILE_SESSION))
    unnamed = known.filter(~pl.col("is_own"))["other"].implode()
    pairs = pl.concat([pairs, pairs.select(node="other", other="node")]).filter(pl.col("node").is_in(unnamed))
    groups = components(pl.concat([pairs.filter(pl.col("other").is_in(unnamed)), pairs.select("node", other="node")]))
    homes = (
        pl.concat([pairs, pairs.select("node", other="node")])
        .join(groups, on="node")
        .join(known, on="other")
        .sort(~pl.col("is_own"), ~pl.col("is_named"), "first_ts", "other", nulls_last=True)
        .unique("root", keep="first")
        .join(groups, on="root")
        .select(conversation="node_right", home="other", has_name="is_named")
    )
    return (
        threads.join(homes, on="conversation", how="left")
        .with_columns(
            conversation=pl.coalesce("home", "conversation"),
            is_named=pl.coalesce("has_name", "is_named"),
            is_adopted=(pl.col("home") != pl.col("conversation")).fill_null(False),
        )
        .drop("home", "has_name")
    )
