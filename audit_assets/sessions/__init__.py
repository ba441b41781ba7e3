"""Everything that happens across files: from staged records to events, calls, tasks and sessions."""
