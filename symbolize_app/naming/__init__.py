"""The pipeline's steps: survey the profiles, resolve each binary once, judge each profile."""
