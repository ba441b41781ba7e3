"""`run --local`: which coding agents' logs are on this computer."""

import os
from pathlib import Path

import click

from audit_assets.errors import AuditError
from audit_assets.ingest.coding_agents import find_local
from audit_assets.wording import counted, one_line


def local_sources(is_needed: bool) -> tuple[str, ...]:
    found = find_local(Path.home(), os.environ)
    if is_needed and not found:
        raise AuditError("No coding agent has logs in its usual folder. Name the folder: agent-audit run LOGS")
    for each in found:
        click.echo(one_line(f"Found {each.agent}: {counted(each.files, 'file')} in {each.folder}"), err=True)
    return tuple(source for each in found for source in each.sources)
