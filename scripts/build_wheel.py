"""What the build scripts call once they have found their compilers: `build_wheel.py SCRIPT_NAME [OPTION...]`."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("error: the build needs Python 3.10 or later; set PYTHON to one")
    from building.driver import main

    main(sys.argv[1], sys.argv[2:])
