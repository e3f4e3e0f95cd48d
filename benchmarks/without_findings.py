"""Runs the main command as if nothing were looked for, to show what findings add to it."""

import sys

from symbolize_app.cli import main, symbolize

if __name__ == "__main__":
    vars(symbolize)["findings_of"] = lambda run, views: []
    sys.exit(main(sys.argv[1:]))
