"""The `tracer` command starts here."""

import gc
import os
import sys


def main() -> None:
    if "TRACER_KEY" in os.environ or "TRACER_KEY_FILE" in os.environ:
        from tracer.keys import hide_from_children

        hide_from_children()
    # A server's start waits for `tracer mcp`, so its usual form does without loading the others.
    match sys.argv[1:]:
        case ["mcp", "--", *command] | ["mcp", "--name", _, "--", *command] if command:
            from tracer.shim import run

            run(sys.argv[3] if sys.argv[2] == "--name" else None, command)
    if sys.argv[1:2] in (["replay"], ["serve"]) and "--" not in sys.argv:
        # pydantic would search every installed package for plugins. A command would inherit this.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    if sys.argv[1:2] == ["serve"]:
        # The first test waits for it, and collecting would take a tenth of its start.
        gc.disable()
    from tracer.cli import main

    main(windows_expand_args=False)


if __name__ == "__main__":
    main()
