"""What a notebook calls, and the only place where ingest and probes meet.

Each file has the function of its name, which `embstore` offers as its own. A file that starts
with `_` is shared by them. What needs torch or matplotlib is imported on the call, so that
someone who only reads a store can do without.
"""
