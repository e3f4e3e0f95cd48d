from symbolize_app.dump.collect import read_targets as read_targets
