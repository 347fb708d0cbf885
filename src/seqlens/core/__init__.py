"""Shared types, protocols and errors. Every other package builds on these."""
