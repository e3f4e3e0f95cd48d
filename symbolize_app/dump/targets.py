from symbolize_app.dump.discover import STDIN as STDIN
