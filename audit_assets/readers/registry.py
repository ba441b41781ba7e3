"""Every format there is, in the order they are tried: the most particular first."""

from audit_assets.readers import chat, coding, evaluations, native, platforms, spans, steps, tabular

READERS = (
    *spans.READERS,
    native.READER,
    *coding.READERS,
    *platforms.READERS,
    *evaluations.READERS,
    *steps.READERS,
    chat.READER,
)
CONTAINERS = (*spans.CONTAINERS, *evaluations.CONTAINERS, *tabular.CONTAINERS)
