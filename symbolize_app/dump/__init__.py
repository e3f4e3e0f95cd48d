"""Finding the profiles in a folder or a zip, and the manifest that describes them."""
