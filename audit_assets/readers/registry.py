"""Every format there is, in the order they are tried: the most particular first."""

from audit_assets.readers import coding, evaluations, native, platforms, spans, steps, tabular
from audit_assets.readers.chat import transcripts

READERS = (
    *spans.READERS,
    native.READER,
    *coding.READERS,
    *platforms.READERS,
    *evaluations.READERS,
    *steps.READERS,
    transcripts.READER,
)
CONTAINERS = (*spans.CONTAINERS, *evaluations.CONTAINERS, *tabular.CONTAINERS)
