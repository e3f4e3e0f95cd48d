"""Getting a build's debug file and executable. `locator` is the way in."""
