"""The command's entry. It imports next to nothing, so that Ctrl-C is answered properly from the start."""

import sys


def main() -> None:
    try:
        from burstzoom.cli.main import main as run

        run()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()
