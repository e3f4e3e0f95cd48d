from symbolize_app.symbolizer.engines.docker import find_client, has_image, image_tag

__all__ = ["find_client", "has_image", "image_tag"]
