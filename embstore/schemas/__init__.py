"""What things are: tables, phones, frame grids, windows, the manifest and errors."""
