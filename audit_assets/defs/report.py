"""The asset of the lake's own report."""

import dagster as dg

from audit_assets.config import load_settings
from audit_assets.errors import AuditError
from audit_assets.lake.lake import open_lake
from audit_assets.tables import TABLES


# It also says how fresh and sound the lake is, so it waits for every table, and for the alerts about the audit.
@dg.asset(deps=[*TABLES, "notices"], group_name="report", kinds={"html"})
def report() -> dg.MaterializeResult:  # type: ignore[type-arg]
    """The last four weeks as one HTML file in the lake, to send or print."""
    # Here, so that loading the definitions does not load the charts and templates.
    from audit_assets.web.report import write_report

    try:
        settings = load_settings()
        url = write_report(open_lake(settings.lake), settings)
    except AuditError as error:
        raise dg.Failure(str(error)) from error
    return dg.MaterializeResult(metadata={"path": dg.MetadataValue.path(url)})
