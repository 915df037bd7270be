"""This package sends recorded requests again."""
