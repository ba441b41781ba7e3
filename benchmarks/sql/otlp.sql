-- OTLP requests as `events`, from the GenAI and OpenInference attributes.

-- On lines as long as these, `from_json` takes a fifth of the time of `read_json` with the same columns.
CREATE MACRO resource_spans(request) AS from_json(request, '{"resourceSpans": [{
    "resource": {"attributes": [{"key": "VARCHAR", "value": {"stringValue": "VARCHAR"}}]},
    "scopeSpans": [{"spans": [{
        "traceId": "VARCHAR", "spanId": "VARCHAR", "parentSpanId": "VARCHAR", "name": "VARCHAR",
        "startTimeUnixNano": "BIGINT", "endTimeUnixNano": "BIGINT",
        "status": {"code": "INTEGER", "message": "VARCHAR"},
        "attributes": [{"key": "VARCHAR", "value": {"stringValue": "VARCHAR", "intValue": "VARCHAR"}}]
    }]}]
}]}').resourceSpans;

-- Two plain lists are quicker to search than a map: `k` has a span's keys, and `v` their values.
CREATE MACRO attr(keys, texts, wanted) AS texts[list_position(keys, wanted)];

CREATE MACRO kind_of(operation) AS CASE
    WHEN operation IN ('chat', 'LLM') THEN 'llm_call'
    WHEN operation IN ('execute_tool', 'TOOL') THEN 'tool_call'
    WHEN operation IN ('invoke_agent', 'AGENT') THEN 'agent'
    ELSE 'other'
END;

CREATE TABLE spans AS
WITH batches AS (
    SELECT unnest(resource_spans(json)) AS batch FROM read_ndjson_objects(getvariable('files'))
),
scopes AS (
    SELECT
        map_from_entries(batch.resource.attributes)['service.version'].stringValue AS agent_version,
        unnest(batch.scopeSpans) AS scope
    FROM batches
),
listed AS (
    SELECT agent_version, unnest(scope.spans) AS span FROM scopes
),
flat AS (
    SELECT
        agent_version,
        span,
        list_transform(span.attributes, lambda pair: pair.key) AS k,
        list_transform(span.attributes, lambda pair: coalesce(pair.value.stringValue, pair.value.intValue)) AS v
    FROM listed
)
SELECT
    span.traceId AS trace_id,
    span.spanId AS event_id,
    span.parentSpanId AS parent_id,
    make_timestamp(span.startTimeUnixNano // 1000) AS ts,
    (span.endTimeUnixNano - span.startTimeUnixNano) // 1000000 AS duration_ms,
    kind_of(coalesce(attr(k, v, 'gen_ai.operation.name'), attr(k, v, 'openinference.span.kind'))) AS kind,
    coalesce(
        attr(k, v, 'gen_ai.request.model'), attr(k, v, 'gen_ai.tool.name'),
        attr(k, v, 'llm.model_name'), attr(k, v, 'tool.name'), span.name
    ) AS name,
    span.status.code = 2 AS is_failed,
    coalesce(attr(k, v, 'gen_ai.conversation.id'), attr(k, v, 'session.id')) AS session_id,
    coalesce(attr(k, v, 'gen_ai.agent.name'), attr(k, v, 'agent.name')) AS agent,
    agent_version,
    attr(k, v, 'user.id') AS user_id,
    {tenant: attr(k, v, 'app.tenant'), channel: attr(k, v, 'app.channel')} AS tags,
    coalesce(attr(k, v, 'gen_ai.usage.input_tokens'), attr(k, v, 'llm.token_count.prompt'))::INTEGER AS input_tokens,
    coalesce(
        attr(k, v, 'gen_ai.usage.cache_read.input_tokens'), attr(k, v, 'llm.token_count.prompt_details.cache_read')
    )::INTEGER AS cache_read_tokens,
    coalesce(
        attr(k, v, 'gen_ai.usage.output_tokens'), attr(k, v, 'llm.token_count.completion')
    )::INTEGER AS output_tokens,
    attr(k, v, 'error.type') AS error_type,
    span.status.message AS error,
    coalesce(
        attr(k, v, 'gen_ai.input.messages'), attr(k, v, 'gen_ai.tool.call.arguments'),
        attr(k, v, 'input.value'), attr(k, v, 'llm.input_messages.0.message.content')
    ) AS input,
    coalesce(
        attr(k, v, 'gen_ai.output.messages'), attr(k, v, 'gen_ai.tool.call.result'),
        attr(k, v, 'output.value'), attr(k, v, 'llm.output_messages.0.message.content')
    ) AS output
FROM flat;

-- Deleting the few copies keeps the text out of a hash table.
DELETE FROM spans WHERE rowid NOT IN (SELECT min(rowid) FROM spans GROUP BY trace_id, event_id);

-- Only a trace's root names its session and agent.
CREATE VIEW events AS
WITH roots AS (
    SELECT trace_id, session_id, agent FROM spans WHERE session_id IS NOT NULL
)
SELECT
    spans.* REPLACE (coalesce(roots.session_id, trace_id) AS session_id, roots.agent AS agent),
    cost(input_tokens, cache_read_tokens, output_tokens, prices) AS cost_usd
FROM spans LEFT JOIN roots USING (trace_id) LEFT JOIN prices ON name = prices.model;
