"""Runs the main command as if nothing were looked for, to show what findings add to it."""

import sys

from symbolize_app.analysis.compare import Comparison
from symbolize_app.analysis.diagnosis import Diagnosis
from symbolize_app.cli import main

if __name__ == "__main__":
    setattr(Diagnosis, "_signs", [])  # noqa: B010
    setattr(Comparison, "outliers", {})  # noqa: B010
    sys.exit(main(sys.argv[1:]))
