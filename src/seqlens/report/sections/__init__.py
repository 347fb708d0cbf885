"""Builds the sections that only some reports have, and those of a comparison's page."""
