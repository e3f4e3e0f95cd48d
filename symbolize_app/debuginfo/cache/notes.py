from symbolize_app.debuginfo.cache import Notes, Offer

__all__ = ["Notes", "Offer"]
