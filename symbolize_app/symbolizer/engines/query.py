from symbolize_app.symbolizer.engines.pprof import obstacle

__all__ = ["obstacle"]
