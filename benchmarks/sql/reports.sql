-- Writes `events` with their text, then sessions and summaries from the narrow columns of that file.

-- The compression is that of the lake. Dictionaries and Bloom filters of unique text only cost time.
COPY events TO 'events.parquet' (
    COMPRESSION zstd, COMPRESSION_LEVEL 1, DICTIONARY_SIZE_LIMIT 1000, WRITE_BLOOM_FILTER false
);

COPY (
    SELECT
        session_id,
        any_value(agent) AS agent,
        any_value(agent_version) AS agent_version,
        any_value(user_id) AS user_id,
        min(ts) AS started_at,
        max(ts + to_milliseconds(coalesce(duration_ms, 0))) AS ended_at,
        count_if(kind = 'llm_call') AS llm_calls,
        count_if(kind = 'tool_call') AS tool_calls,
        count_if(is_failed) AS failed_calls,
        sum(input_tokens) AS input_tokens,
        sum(cache_read_tokens) AS cache_read_tokens,
        sum(output_tokens) AS output_tokens,
        sum(cost_usd) AS cost_usd
    FROM 'events.parquet'
    GROUP BY session_id
) TO 'sessions.parquet';

COPY (
    SELECT
        ts::DATE AS date,
        agent,
        name AS model,
        count(*) AS calls,
        count_if(input_tokens IS NOT NULL AND cost_usd IS NULL) AS unpriced_calls,
        sum(cost_usd) AS cost_usd
    FROM 'events.parquet'
    WHERE kind = 'llm_call'
    GROUP BY ALL
) TO 'cost.parquet';

COPY (
    SELECT
        ts::DATE AS date,
        agent,
        name,
        error_type,
        regexp_replace(error, '[0-9a-f]{8,}|[0-9]+', '<n>', 'g') AS template,
        count(*) AS failures
    FROM 'events.parquet'
    WHERE is_failed
    GROUP BY ALL
) TO 'errors.parquet';
