"""Finds the classes that installed packages add. Each process finds them for itself."""

import hashlib
import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from itertools import pairwise
from pathlib import Path
from typing import Any

from audit_assets.errors import AuditError


@dataclass(frozen=True)
class Plugin:
    role: str
    """`reader` or `rule`."""
    name: str
    package: str
    """Its name and version."""
    code_hash: str = ""
    """A package that is being written changes without a new version."""
    loaded: Any = None

    def broken(self, problem: str) -> AuditError:
        return AuditError(
            f"The {self.role} plugin '{self.name}' of {self.package} {problem}. Fix or uninstall that package."
        )

    @contextmanager
    def blamed(self, unless: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        try:
            yield
        except unless:
            raise
        except (Exception, SystemExit) as error:
            # The error's own message may quote the log, unmasked.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            raise self.broken(f"raised {type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}") from error


@cache
def installed(role: str, base: type) -> tuple[Plugin, ...]:
    """The subclasses of `base` in the entry point group `agent_audit.<role>s`."""
    points = sorted(entry_points(group=f"agent_audit.{role}s"), key=lambda point: point.name)
    plugins = [_loaded(role, point, base) for point in points]
    for plugin, following in pairwise(plugins):
        if plugin.name == following.name:
            raise plugin.broken(f"has the same name as one of {following.package}")
    return tuple(plugins)


def _loaded(role: str, point: EntryPoint, base: type) -> Plugin:
    named = Plugin(role, point.name, f"{point.dist.name} {point.dist.version}" if point.dist else point.module)
    try:
        loaded = point.load()
    except (Exception, SystemExit) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
        raise named.broken(f"cannot be loaded: {cause}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, base)):
        raise named.broken(f"names {point.value}, which is no subclass of audit_assets.{base.__name__}")
    if lacking := [name for name, member in inspect.getmembers(loaded) if getattr(member, "__isabstractmethod__", 0)]:
        raise named.broken(f"has no method `{lacking[0]}`")
    code = b""
    with suppress(OSError, TypeError):
        code = Path(inspect.getfile(loaded)).read_bytes()
    return Plugin(role, named.name, named.package, hashlib.sha256(code).hexdigest(), loaded)
