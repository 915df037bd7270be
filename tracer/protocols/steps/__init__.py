"""From a raw exchange to what it says, in whichever protocol."""
