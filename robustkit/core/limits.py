"""The sizes past which input is refused. Each lies far above what real data has."""

ROW_CHARACTERS = 1_000_000
DECOMPRESSED_BYTES = 2 * 2**30
SYNONYMS_BYTES = 64 * 2**20
VECTORS_BYTES = 16 * 2**30
REPLY_BYTES = 16 * 2**20
