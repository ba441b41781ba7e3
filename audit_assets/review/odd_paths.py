"""Finds the sessions that succeeded in a way that few like them did."""

import polars as pl

FEWEST_PEERS = 20
_RARE = 0.05
_DETOUR_FACTOR, _DETOUR_CALLS = 2, 3
_FALLEN_TO = 0.75

_PEERS = ["agent", "peer_kind"]
_weight = pl.col("weight")


def odd_paths(successes: pl.DataFrame, tool_calls: pl.LazyFrame, confidences: pl.LazyFrame) -> pl.DataFrame:
    """A row for each odd session, oddest first: `session_id`, `reasons`, `oddness` in bits, and its `pattern`.

    Each success has a `task_kind`. The other two frames have a row for each step, with its `seq`.
    """
    paths = tool_calls.group_by("session_id").agg(path=pl.col("tool").fill_null("an unnamed tool").sort_by("seq"))
    sessions = successes.join(paths.collect(), on="session_id", how="left").with_columns(pl.col("path").fill_null([]))
    # Those of a kind that is too rare to have a usual path are compared with all of the agent's.
    is_common_kind = (pl.len().over("agent", "task_kind") >= FEWEST_PEERS) & pl.col("task_kind").is_not_null()
    peers = pl.concat(
        [
            sessions.filter(is_common_kind).with_columns(peer_kind="task_kind", is_judged=True),
            sessions.with_columns(peer_kind=pl.lit(None, pl.String), is_judged=~is_common_kind),
        ]
    ).with_columns(peers=pl.len().over(_PEERS), peer_weight=_weight.sum().over(_PEERS))
    signs = [_rare_sequences(peers), _detours(peers), _falling_confidence(peers, confidences)]
    return (
        pl.concat(
            sign.filter("is_judged").select("session_id", "agent", "share", "reason", "pattern") for sign in signs
        )
        .group_by("session_id", "agent")
        .agg(reasons="reason", oddness=-pl.col("share").log(2).sum().round(9), pattern=pl.col("pattern").first())
        .sort(-pl.col("oddness"), "session_id")
    )


def most_varied(odd: pl.DataFrame, count: int) -> pl.DataFrame:
    """The oddest, but no pattern of an agent's twice while another is left to show."""
    return odd.sort(pl.int_range(pl.len()).over("agent", "pattern"), maintain_order=True).head(count)


def _among(alike: str) -> pl.Expr:
    kind = pl.coalesce(" at " + pl.col("peer_kind"), pl.lit(""))
    return pl.format("{} of the agent's {} successes{}", alike, "peers", kind)


def _is_rare() -> pl.Expr:
    return (pl.col("peers") >= FEWEST_PEERS) & (pl.col("share") <= _RARE)


def _rare_sequences(peers: pl.DataFrame) -> pl.DataFrame:
    """Each session's rarest move from one tool to the next. Its start and its end count as moves."""
    nothing, path = pl.lit(None, pl.String), pl.col("path")
    before, after = pl.col("before"), pl.col("after")
    move = (
        pl.when(before.is_null() & after.is_null())
        .then(pl.lit("calls no tool"))
        .when(before.is_null())
        .then("starts with " + after)
        .when(after.is_null())
        .then("ends with " + before)
        .when(before == after)
        .then("repeats " + after)
        .otherwise("goes from " + before + " to " + after)
    )
    return (
        peers.with_columns(before=pl.concat_list(nothing, path), after=pl.concat_list(path, nothing))
        .drop("path")
        .explode("before", "after")
        .with_columns(pattern=move)
        .unique(["session_id", "peer_kind", "pattern"])
        .with_columns(
            alike=pl.len().over(*_PEERS, "pattern"),
            share=_weight.sum().over(*_PEERS, "pattern") / pl.col("peer_weight"),
        )
        .filter(_is_rare())
        .sort("share", "pattern")
        .unique(["session_id", "peer_kind"], keep="first")
        .with_columns(reason=pl.format("Rare sequence: it {}, which happens in only {}.", "pattern", _among("alike")))
    )


def _with_tail(peers: pl.DataFrame, measure: str) -> pl.DataFrame:
    """Add how many peers have at least as much of the measure, and their `share` of the weight."""
    ordered = peers.sort(measure, descending=True, nulls_last=True)
    running = ordered.with_columns(
        alike=_weight.cum_count().over(_PEERS), share=_weight.cum_sum().over(_PEERS) / pl.col("peer_weight")
    )
    return running.with_columns(pl.col("alike", "share").max().over(*_PEERS, measure))


def _detours(peers: pl.DataFrame) -> pl.DataFrame:
    calls, usual = pl.col("calls"), pl.col("usual")
    return (
        _with_tail(peers.with_columns(calls=pl.col("path").list.len()), "calls")
        .with_columns(usual=calls.filter(pl.col("share") >= 0.5).max().over(_PEERS))
        .filter(_is_rare(), calls >= usual * _DETOUR_FACTOR, calls >= usual + _DETOUR_CALLS)
        .with_columns(
            pattern=pl.lit("detour"),
            reason=pl.format(
                "Detour: {} tool calls against a median of {}; only {} took as many.", calls, usual, _among("alike")
            ),
        )
    )


def _falling_confidence(peers: pl.DataFrame, confidences: pl.LazyFrame) -> pl.DataFrame:
    """As a ratio, since some agents give a share and others a percentage. It needs no peers to be odd."""
    stated = pl.col("confidence")
    ends = confidences.group_by("session_id").agg(peak=stated.max(), last=stated.sort_by("seq").last()).collect()
    falls = ends.filter(pl.col("peak") > 0).with_columns(fall=1 - pl.col("last") / pl.col("peak"))
    return (
        _with_tail(peers.join(falls, on="session_id"), "fall")
        .filter(pl.col("fall") >= 1 - _FALLEN_TO)
        .with_columns(
            pattern=pl.lit("falling confidence"),
            reason=pl.format(
                "Falling confidence: from {} to {} at the end.", *(pl.col(end).round(3) for end in ("peak", "last"))
            ),
        )
    )
