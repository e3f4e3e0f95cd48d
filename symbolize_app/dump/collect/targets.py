from symbolize_app.dump.collect.servers import read_targets as read_targets
