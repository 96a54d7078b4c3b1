"""Makes `python -m tcnjax` the same as the `tcnjax` command."""

from tcnjax.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
