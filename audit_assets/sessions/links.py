"""Ties together what different logs, traces and sessions say of one call or one run.

Readers only state ids. Each id of a record is a *link*: a row of the index with the id's hash and its `role`.
"""

from datetime import timedelta

import polars as pl

from audit_assets.masking.hashing import leading_number, short_digest
from audit_assets.tables.expressions import is_kind, is_span, plain_model
from audit_assets.tables.vocabulary import FETCH, Kind, Tie

CALL, FETCHED, OUTER = "call", "fetched", "outer"
"""Roles, beside those of `Tie`."""
is_step = pl.col("role").is_in([Tie.HISTORY.value, Tie.GROWING.value])
"""The link stands for one step of a run, of which other versions may have been saved."""
_SLACK = timedelta(seconds=60)
"""How far apart two observers' clocks and views of one call may be."""
_JITTER = timedelta(seconds=1)
# Gateways and small models number their tool calls from 0.
_PROVIDERS_RESPONSE_ID = r"^(chatcmpl|msg|resp|gen)[_-]"
_PROVIDERS_TOOL_ID = r"^(toolu|call|tooluse|fc)_[\w-]{12,}$"


def links_of(records: pl.DataFrame, *carried: str) -> pl.DataFrame:
    """A row for each id that may be in another record. It works on staged records and on events alike."""
    is_tool, is_fetch = is_kind(Kind.TOOL_CALL), pl.col("operation").eq_missing(FETCH)
    tie = pl.col("tie").str.split_exact(":", 1).struct
    tool_id = pl.when(is_tool, pl.col("call_id").str.contains(_PROVIDERS_TOOL_ID)).then("call_id")
    # A span's is its response's. Elsewhere it may only pair a start with its end.
    is_response_id = is_span | pl.col("call_id").str.contains(_PROVIDERS_RESPONSE_ID)
    response_id = pl.coalesce("response_id", pl.when(is_kind(Kind.LLM_CALL), is_response_id).then("call_id"))
    call = pl.when(is_fetch).then(pl.lit(FETCHED)).otherwise(pl.lit(CALL))
    is_outer = (tie[0] == Tie.WITHIN.value) & is_kind(Kind.CHAIN)
    ids = (
        (pl.coalesce(response_id, tool_id), call),
        (pl.col("request_id"), call),
        (tie[1], pl.when(is_outer).then(pl.lit(OUTER)).otherwise(tie[0])),
    )
    return pl.concat(
        records.lazy()
        .filter(stated.is_not_null())
        .select(
            *carried,
            "position",
            "input_tokens",
            "output_tokens",
            link=short_digest(stated),
            role=role,
            observer=pl.concat_str("source_format", "instrumentor", separator=" ", ignore_nulls=True),
            user=short_digest(pl.col("user_id")),
            model=pl.when(~is_tool).then(plain_model),
            first_ts="ts",
            last_ts=pl.coalesce("ended_at", "ts"),
            own=pl.when(is_tool).then(short_digest(pl.col("call_id"))).otherwise(leading_number(pl.col("record_id"))),
        )
        for stated, role in ids
    ).collect()


def same_calls(links: pl.DataFrame) -> pl.DataFrame:
    """Pairs of `node` and `other` that are one call. Each link has a `node`.

    An id alone proves nothing, since gateways and mocks repeat them. The times and the models must fit too.
    """
    shared = links.filter(pl.col("role").is_in([CALL, FETCHED])).filter(pl.col("link").is_duplicated())
    if shared.is_empty():
        return shared.select("node", other="node")
    calls = shared.filter(role=CALL).sort("link", "first_ts", "last_ts", "observer", "own")
    # Once an observer has given an id to calls of different sizes, only the size can tell which call another means.
    size = pl.when(pl.col("input_tokens") > 0).then("input_tokens")
    sized = calls.drop_nulls("first_ts").with_columns(size=size)
    sized = sized.with_columns(is_reused=_varies("size").over("link", "observer"))
    sized = sized.with_columns(pl.when(pl.col("is_reused").any().over("link")).then("size"))
    sized = sized.sort("link", "size", maintain_order=True).with_columns(link=pl.struct("link", "size").rle_id())
    timed = _by_time(sized)
    # A log with no times is another observer of an id's only call.
    untimed = calls.filter(pl.col("first_ts").has_nulls().over("link"))
    untimed = untimed.filter(pl.col("observer").is_unique().all().over("link")).with_columns(group="link")
    fetched = _latest_before(shared.filter(role=FETCHED), calls)
    return pl.concat([_pairs(timed), _pairs(untimed), fetched.select("node", "other")])


def _varies(name: str) -> pl.Expr:
    """Whether its known values differ. Over many small groups, `n_unique` takes several times as long."""
    return pl.col(name).min().ne_missing(pl.col(name).max())


def _by_time(calls: pl.DataFrame) -> pl.DataFrame:
    """Add a `group`, among the records of an id that are near in time. They come in order of id and time."""
    gap = pl.col("first_ts") - pl.col("last_ts").cum_max().over("link").shift()
    is_new = pl.col("link").ne_missing(pl.col("link").shift()) | (gap > _SLACK)
    near = calls.with_columns(near=is_new.cum_sum()).filter(pl.len().over("near") > 1)
    sizes = _varies("input_tokens"), _varies("output_tokens")
    # One observer has one clock and one name for a user.
    is_in_turn = (pl.col("first_ts").max() >= pl.col("last_ts").min()) & _varies("first_ts")
    near = near.with_columns(
        is_apart=(is_in_turn | _varies("user")).over("near", "observer") & pl.col("model").is_not_null(),
        seen=pl.len().over("near", "observer"),
        place=pl.int_range(1, pl.len() + 1).over("near", "observer"),
    )
    overlap = pl.col("first_ts").max() <= pl.col("last_ts").min() + _JITTER
    is_one = (overlap & ~pl.any_horizontal(*sizes, pl.col("is_apart").any())).over("near")
    return (
        near.with_columns(is_one=is_one)
        # One observer sees a call once. If all saw equally many, they saw the same ones in the same order.
        .filter(pl.col("is_one") | ~_varies("seen").over("near"))
        .with_columns(group=pl.col("near").cast(pl.Int64) * 2**32 + pl.col("place") * ~pl.col("is_one"))
        # One may leave out the cache, or have only a stream's first count.
        .filter(~pl.all_horizontal(sizes).over("group"))
    )


def _pairs(calls: pl.DataFrame) -> pl.DataFrame:
    calls = calls.with_columns(first_model=pl.col("model").first(ignore_nulls=True).over("group"))
    # One observer may have the name that was asked for, and another the one that answered.
    model, first = pl.when(pl.col("model") != pl.col("first_model")).then("model"), pl.col("first_model")
    is_same_model = model.str.contains(first, literal=True) | first.str.contains(model, literal=True)
    # Or a deployment's name, which only the exact size shows to be the same.
    size = pl.col("input_tokens", "output_tokens")
    is_same_size = pl.all_horizontal(size == size.first().over("group"), size > 0).fill_null(False)
    is_same_model |= is_same_size & (pl.col("observer") != pl.col("observer").first().over("group"))
    paired = calls.filter(is_same_model.fill_null(True)).select("node", other=pl.col("node").first().over("group"))
    return paired.filter(pl.col("node") != pl.col("other"))


def _latest_before(later: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Each of `later` with the `other` of its link that began last before it, and that one's `ended_at`."""
    origins = (
        earlier.join(later, on="link", how="semi")
        .drop_nulls("first_ts")
        .sort("first_ts", "own")
        .select("link", "first_ts", other="node", ended_at="last_ts")
    )
    return (
        later.drop_nulls("first_ts")
        .sort("first_ts")
        .join_asof(origins, on="first_ts", by="link", check_sortedness=False)
        .drop_nulls("other")
    )


def related_threads(index: pl.DataFrame) -> pl.DataFrame:
    """Pairs of `thread` and `other` from the index. If `is_prefix`, the first is an earlier version of the second."""
    links = index.drop_nulls("link")
    shared = links.filter(pl.col("link").is_duplicated())
    shared = shared.with_columns(by=pl.col("thread").hash()).filter(_varies("by").over("link"))
    if shared.is_empty():
        return shared.select("thread", other="thread").with_columns(is_prefix=False)
    seen = (
        shared.group_by("thread", "link", "role", "observer", "own", pl.col("first_ts").dt.truncate("1d").alias("on"))
        .agg(pl.col("model", "user", "input_tokens", "output_tokens", "last_ts").max(), pl.col("first_ts").min())
        .rename({"thread": "node"})
    )
    within = _latest_before(seen.filter(role=Tie.WITHIN.value), seen.filter(role=OUTER))
    same = seen.filter(role=Tie.SAME.value).select("node", other=pl.col("node").min().over("link"))
    tied = (same_calls(seen), within.filter(pl.col("last_ts") <= pl.col("ended_at") + _JITTER), same)
    pairs = pl.concat(each.select(thread="node", other="other") for each in tied).with_columns(is_prefix=False)
    return pl.concat([pairs, _earlier_versions(links, shared)]).filter(pl.col("thread") != pl.col("other")).unique()


def _earlier_versions(links: pl.DataFrame, shared: pl.DataFrame) -> pl.DataFrame:
    """A run whose last step is a step of a longer run, or of an equal one that sorts first."""
    steps = shared.filter(is_step)
    runs = links.filter(is_step).join(steps, on="thread", how="semi").group_by("thread")
    steps = steps.join(runs.agg(steps=pl.col("link").n_unique(), last=pl.col("position").max()), on="thread")
    longest = steps.sort("steps", "thread", descending=[True, False]).unique("link", keep="first")
    return (
        steps.filter(pl.col("position") == pl.col("last"))
        .join(longest.select("link", other="thread", other_steps="steps"), on="link")
        .filter((pl.col("other_steps") > pl.col("steps")) | (pl.col("role") == Tie.GROWING.value))
        .select("thread", "other", is_prefix=True)
    )


def components(pairs: pl.DataFrame) -> pl.DataFrame:
    """For each `node` of the pairs, the `root`: the least node that a chain of pairs leads to."""
    both = pl.concat([pairs.select("node", "other"), pairs.select(node="other", other="node")])
    roots = both.group_by("node").agg(root=pl.min_horizontal(pl.col("other").min(), pl.col("node").first()))
    while True:
        # Following each root's own root as well halves what is left of a long chain.
        offered = both.join(roots, left_on="other", right_on="node").select("node", "root")
        told = offered.join(roots, on="node", suffix="_own").select(node="root_own", root="root")
        jumped = roots.join(roots, left_on="root", right_on="node").select("node", root="root_right")
        nearer = pl.concat([roots, offered, told, jumped]).group_by("node").agg(pl.col("root").min())
        if nearer.join(roots, on=["node", "root"], how="anti").is_empty():
            return roots
        roots = nearer
