"""Three programs besides the tests' services, to check that findings are not fitted to those."""
