"""Log formats. A reader turns the JSON values of one file into records, and knows nothing of other files."""

from audit_assets.readers import chat, claude_code, native, otlp
from audit_assets.readers.reader import Reader

READERS: tuple[Reader, ...] = (otlp.READER, native.READER, claude_code.READER, chat.READER)
