"""How much memory each kind of work may take. It changes speed, and results only by rounding."""

#: Numbers in a block that is passed over several times: 1 MB, so it stays in a core's own cache.
SMALL_BLOCK = 1 << 18
#: Numbers in a block that is passed over once: enough to make Python's share of the time small.
BLOCK = 1 << 20
#: Numbers in a block that costs much to set up, such as a search of its own.
LARGE_BLOCK = 1 << 22

#: About the second-level cache of one core.
CACHE_BYTES = 2 << 20
#: A chunk of the user's images as float32, so that any number of them can be streamed.
CHUNK_BYTES = 32 << 20
#: A chunk with its virtual copies or tangents. Each costs a pass over all references.
EXPANDED_CHUNK_BYTES = 48 << 20
#: The sums that the threads of one pass keep apart, until they are merged.
PARTIAL_SUMS_BYTES = 128 << 20
#: What a fit keeps between its passes. Beyond this, it computes the same things again.
KEPT_BYTES = 256 << 20
#: What one layout of prepared references may keep. Beyond this, each search prepares them again.
KEPT_REFERENCE_BYTES = 384 << 20
