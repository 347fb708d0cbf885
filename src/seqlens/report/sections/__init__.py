"""Optional sections of a report, and those of a comparison."""
