"""This module is imported before mitmproxy, so that only the addons that are asked for get loaded.

`mitmproxy.addons` would import them all, and Flask and an LDAP client with them. That is a tenth of
a recorder's memory. The package's own code still runs for a program that wants its default addons.
"""

import sys
from importlib.util import find_spec, module_from_spec
from typing import Any


def _defer(name: str) -> None:
    spec = None if name in sys.modules else find_spec(name)
    if not (spec and (loader := spec.loader)):
        return
    package = sys.modules[name] = module_from_spec(spec)

    def missing(attribute: str) -> Any:
        if attribute != "default_addons":
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        loader.exec_module(package)
        return package.default_addons

    vars(package)["__getattr__"] = missing
    vars(sys.modules["mitmproxy"])["addons"] = package


_defer("mitmproxy.addons")
