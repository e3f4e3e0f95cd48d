"""Keeps an import path until the commands use the new one."""

from symbolize_app.report.text import cluster

ROWS, ROWS_OVER_TIME = cluster.TOP_ROWS, cluster.ROWS_OVER_TIME
timeline_text, top_text = cluster.timeline_text, cluster.top_text
