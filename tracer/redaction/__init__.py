"""This package removes secrets and personal data before anything is written."""
