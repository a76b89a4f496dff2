"""What is published. Each module of this package declares one `SUBJECT`, and is discovered."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from urban_assets.publish.declarations import Subject


@cache
def load_subjects() -> dict[str, Subject]:
    """Return every subject by its module's name, in alphabetical order."""
    names = sorted(module.name for module in iter_modules(__path__))
    return {name: import_module(f"{__name__}.{name}").SUBJECT for name in names}
