"""The names of models, and others in a reply that decide its price. The audit and the recorder judge them alike."""

import re

_WORD = r"(?:[A-Za-z]{9,12}|[A-Za-z0-9]{1,8})"

is_plain_name = re.compile(rf"{_WORD}(?:[-_.:/]{_WORD}){{0,9}}(?:@\d{{8}})?").fullmatch
"""Words in a usage object are stored unmasked. This fits a model or a tier, and no address or credential."""

names_its_price = re.compile(r"(^|/)(global|us|eu|apac|au|jp|us-gov)\.[a-z]+\.|:free$").search
"""A reply names the model without Bedrock's profile or OpenRouter's route, so the name that was asked for stands."""

ROUTE_OR_SNAPSHOT = r"^.*/|[-@](\d{8}|\d{4}-\d\d-\d\d|(0\d|1[0-2])[0-3]\d|2\d(0\d|1[0-2])|0\d\d|latest)$"
"""The parts of a model's name in which a request and its reply differ."""


def model_family(name: str) -> str:
    """`gpt-4o`, for both `openai/gpt-4o` and `gpt-4o-2024-08-06`."""
    return re.sub(ROUTE_OR_SNAPSHOT, "", name)
