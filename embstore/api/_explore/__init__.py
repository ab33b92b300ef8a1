"""What the page of `embstore explore` shows and does. `explorer.py` puts it together."""
