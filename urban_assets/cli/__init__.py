"""The urban command."""
