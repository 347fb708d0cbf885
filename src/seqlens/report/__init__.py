"""Turns measurements into sentences, figures and one HTML page. `content.py` holds what goes in."""
