"""Size limits, far above normal use, that reject a file before it can exhaust memory."""

MAX_LINE_CHARACTERS = 10_000_000
MAX_RECORD_TOKENS = 200_000
MAX_JSON_DEPTH = 200
# For input that must be parsed in one piece: a JSON document or a brat text.
MAX_DOCUMENT_CHARACTERS = 1_000_000_000
