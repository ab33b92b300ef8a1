"""L2-ARCTIC's layout: each speaker has the folders wav, transcript, textgrid and annotation."""

from pathlib import Path


def without_partial_copies(paths: list[Path]) -> list[Path]:
    """Leave out `annotation`, which marks errors in some of the files that `textgrid` aligns."""
    if len(paths) < 2:
        return paths
    aligned = {path.parent.parent for path in paths if path.parent.name == "textgrid"}
    return [
        path
        for path in paths
        if path.parent.name != "annotation" or path.parent.parent not in aligned
    ]
