"""The folders that runs leave behind, and reading them. docs/journal.md has the format.

`engine/recording.py` writes a journal, one JSON object a line.
"""

FORMAT_VERSION = 1
FILE_NAME = "journal.jsonl"
