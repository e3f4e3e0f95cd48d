"""Keeps an import path until the commands use the new one."""

from symbolize_app.report.text.run import first_screen as first_screen
