"""This module runs at the start of each Python that Tracer wraps, as its folder is on PYTHONPATH.

It sends the requests of libraries that ignore proxy variables to Tracer, with the code that the
pytest plugin uses. That Python may be any Python 3, and need not have Tracer installed.
"""

import os
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

_HERE = os.path.dirname(os.path.abspath(__file__))
# The plugin's modules lie in the one place in a wheel, and in the other in a checkout.
_PLUGIN = ("../../testing", "../../../clients/python/pytest_tracer")


_loaded: "dict[str, ModuleType]" = {}


def _load(name: str) -> ModuleType:
    if name not in _loaded:
        paths = [os.path.normpath(os.path.join(_HERE, folder, name + ".py")) for folder in _PLUGIN]
        module = ModuleType("_tracer_" + name)
        SourceFileLoader(module.__name__, next(filter(os.path.exists, paths))).exec_module(module)
        _loaded[name] = module
    return _loaded[name]


def _watch_for_libraries() -> None:
    variables, watch = dict(os.environ), _load("import_watch")
    # Only a server of many sessions has tests whose requests name them.
    carrier = _load("carrier") if "/_session/" in variables["TRACER_URL"] else None
    carried, ways = (carrier.carried, carrier.WAYS) if carrier else (lambda: None, {})

    def divert(library: ModuleType) -> None:
        try:
            if library.__name__ in watch.LIBRARIES:
                code = _load("frames").code
                _load("detour").Detour.of_a_process(variables, carried, code).divert(library)
            elif carrier and library.__name__ in ways:
                carrier.carry_through(library)
            else:
                _load("guard").guard_a_process(variables["TRACER_URL"], library, _load)
        except Exception as error:  # The application's import must go on.
            print(f"tracer: {library.__name__} may go round Tracer: {error!r}", file=sys.stderr)

    watch.Watch(divert, [*watch.LIBRARIES, *ways, "socket", "grpc", "uvloop"])


def _put_base_urls_back() -> None:
    """Undo what is set for programs that no preload diverts."""
    swapped = os.environ.get("TRACER_BASE_URLS", "").split()
    for name, ours, own in zip(swapped[::3], swapped[1::3], swapped[2::3]):  # noqa: B905
        if os.environ.get(name) == ours:
            del os.environ[name]
            if own != "-":
                os.environ[name] = own


def _run_the_hidden_one() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if sys.version_info >= (3, 8) and os.environ.get("TRACER_URL"):
    _put_base_urls_back()
    _watch_for_libraries()
_run_the_hidden_one()
