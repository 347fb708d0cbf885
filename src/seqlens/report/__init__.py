"""From numbers to sentences, figures and one HTML page."""
