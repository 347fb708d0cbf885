"""What all suites share: rows and their targets, the runner, the table, the work folder and the data sets."""
