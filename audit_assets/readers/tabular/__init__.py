"""Files of rows and columns."""

from audit_assets.readers.reader import Container
from audit_assets.readers.tabular import csv_rows, parquet_rows

CONTAINERS: tuple[Container, ...] = (parquet_rows.CONTAINER, csv_rows.CONTAINER)
