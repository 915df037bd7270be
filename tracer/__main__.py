"""The command's entry point."""

import sys


def main() -> None:
    # A server's start waits for `tracer mcp`, so its usual form does without loading the others.
    match sys.argv[1:]:
        case ["mcp", "--", *command] | ["mcp", "--name", _, "--", *command] if command:
            from tracer.shim import run

            run(sys.argv[3] if sys.argv[2] == "--name" else None, command)
    from tracer.cli import main

    main()


if __name__ == "__main__":
    main()
