"""This package turns a raw exchange into what it says, in whichever protocol."""
