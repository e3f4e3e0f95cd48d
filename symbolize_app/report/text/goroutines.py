"""Keeps an import path until the commands use the new one."""

from symbolize_app.report.text.cluster import goroutines_text as goroutines_text
