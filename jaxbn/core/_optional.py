"""Imports of packages that jaxbn does not require."""

import importlib
from typing import Any

from jaxbn.core._errors import JaxbnError

_EXTRAS = {
    "anywidget": "widget",
    "defusedxml": "excel",
    "distributed": "dask",
    "openpyxl": "excel",
    "pandas": "pandas",
    "pyreadstat": "readstat",
    "sklearn": "sklearn",
}
"""The extra of jaxbn that installs each module, with whatever else it needs."""


class MissingPackageError(JaxbnError, ImportError):
    """An optional package is needed and is not installed."""


def optional_import(module: str, *, package: str | None = None) -> Any:
    """Import `module`, or say which package to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        name = package or module.partition(".")[0]
        extra = _EXTRAS.get(module.partition(".")[0])
        wanted = f'"jaxbn[{extra}]"' if extra else name
        raise MissingPackageError(f"this needs {name}: pip install {wanted}") from error
