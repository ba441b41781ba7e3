-- The native log as `events`. One grouping both drops copies and pairs a start with its end.
CREATE VIEW events AS
WITH lines AS (
    SELECT * EXCLUDE (details), details.*
    FROM read_json(getvariable('files'), format = 'newline_delimited', columns = {
        timestamp: 'TIMESTAMP', session_id: 'VARCHAR', event_id: 'VARCHAR', event_type: 'VARCHAR',
        agent: 'VARCHAR', agent_version: 'VARCHAR', user_id: 'VARCHAR', tags: 'JSON',
        details: 'STRUCT(
            call_id VARCHAR, model VARCHAR, "function" VARCHAR, intent VARCHAR, status VARCHAR, duration_ms INTEGER,
            prompt_tokens INTEGER, cached_tokens INTEGER, completion_tokens INTEGER, error_type VARCHAR, error VARCHAR,
            user_input VARCHAR, text VARCHAR, prompt VARCHAR, comment VARCHAR, kwargs JSON,
            response VARCHAR, result JSON
        )'
    })
),
paired AS (
    SELECT
        session_id,
        coalesce(call_id, event_id) AS event_id,
        min(timestamp) AS ts,
        any_value(duration_ms) AS duration_ms,
        any_value(CASE
            WHEN starts_with(event_type, 'LLM_CALL') THEN 'llm_call'
            WHEN starts_with(event_type, 'TOOL_CALL') THEN 'tool_call'
            ELSE lower(event_type)
        END) AS kind,
        any_value(coalesce(model, "function", intent)) AS name,
        any_value(status = 'ERROR') AS is_failed,
        any_value(agent) AS agent,
        any_value(agent_version) AS agent_version,
        any_value(user_id) AS user_id,
        any_value(tags) AS tags,
        any_value(prompt_tokens) AS input_tokens,
        any_value(cached_tokens) AS cache_read_tokens,
        any_value(completion_tokens) AS output_tokens,
        any_value(error_type) AS error_type,
        any_value(error) AS error,
        any_value(coalesce(prompt, kwargs::VARCHAR, text, user_input, comment)) AS input,
        any_value(coalesce(response, result::VARCHAR)) AS output
    FROM lines
    GROUP BY 1, 2
)
SELECT paired.*, cost(input_tokens, cache_read_tokens, output_tokens, prices) AS cost_usd
FROM paired LEFT JOIN prices ON name = prices.model;
