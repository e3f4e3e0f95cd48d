from symbolize_app.pipeline.problems import doubts_as_comments as as_comments

__all__ = ["as_comments"]
