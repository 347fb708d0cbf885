"""The phrase table: extracting phrase pairs from aligned text, scoring them, and writing them in Moses' formats."""
