"""A table's expectations, from its declaration."""

from great_expectations import expectations as gxe
from great_expectations.expectations.expectation import Expectation

from audit_assets.tables.declaration import Table

Suite = dict[str, Expectation]
"""By subject, as `quality_checks` names them."""

COLUMNS = "columns: as declared"


def suite_of(table: Table) -> Suite:
    suite: Suite = {COLUMNS: gxe.ExpectTableColumnsToMatchOrderedList(column_list=table.schema.names())}
    for column in table.columns:
        name = column.name
        if name in ("date", *table.required):
            suite[f"{name}: never null"] = gxe.ExpectColumnValuesToNotBeNull(column=name)
        if column.allowed:
            allowed = list(column.allowed)
            suite[f"{name}: allowed values"] = gxe.ExpectColumnValuesToBeInSet(column=name, value_set=allowed)
        if column.dtype.is_numeric() and not column.is_signed:
            suite[f"{name}: at least zero"] = gxe.ExpectColumnValuesToBeBetween(column=name, min_value=0)
    return suite


def column_of(expectation: Expectation) -> str | None:
    """Null for an expectation of the table as a whole."""
    return getattr(expectation, "column", None)
