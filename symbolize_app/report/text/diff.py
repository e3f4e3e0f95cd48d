"""Keeps an import path until the commands use the new one."""

from symbolize_app.report.text import cluster

ROWS, diff_text = cluster.DIFF_ROWS, cluster.diff_text
