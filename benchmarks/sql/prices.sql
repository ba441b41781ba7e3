-- List prices in dollars for a million tokens. A model that is not here is unpriced.
CREATE TABLE prices AS
FROM (VALUES
    ('gpt-4o-2024-08-06', 2.5::DOUBLE, 1.25::DOUBLE, 10::DOUBLE),
    ('gpt-4o-mini-2024-07-18', 0.15, 0.075, 0.6),
    ('gpt-4.1-2025-04-14', 2, 0.5, 8),
    ('claude-sonnet-4-5-20250929', 3, 0.3, 15),
    ('claude-haiku-4-5-20251001', 1, 0.1, 5)
) AS listed (model, input_mtok, cache_read_mtok, output_mtok);

CREATE MACRO cost(input_tokens, cached_tokens, output_tokens, rates) AS (
    (input_tokens - cached_tokens) * rates.input_mtok
    + cached_tokens * rates.cache_read_mtok
    + output_tokens * rates.output_mtok
) / 1e6;
