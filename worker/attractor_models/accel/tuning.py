"""Every number that was tuned for speed, with the reason for its value. None changes more than rounding.

They were measured on two x86 cores with AVX-512, 32 kB of first-level and 1 MB of second-level cache each.
"""

# Threads, caches and progress

VALUES_A_THREAD = 1 << 20  # at least, in one pass: handing work to a Python thread costs about 0.1 ms
PARALLEL_FROM_VALUES = 1 << 15  # in a compiled loop; on fewer, waking a thread costs more than it saves
CACHED_VALUES = 1 << 19  # in a block that several passes read, so that it stays near the core
DEVICE_VALUES = 1 << 26  # in a block on a GPU, where each launch should fill the card; not yet measured
TERMS_A_REPORT = 1 << 37  # multiplications between two reports of progress, which take about half a second

# Matrix products

ONEDNN_FROM = 1 << 22  # multiplications; on fewer, the call to oneDNN costs more than it saves

# Search

SEARCH_SCORES = 1 << 22  # held by a thread at a time, which is 16 MB and stays in the last cache
SEARCH_TILE = 1 << 16  # patterns in one product, which bounds its memory however many are stored
SEARCH_GROUP = 64  # scores that are first compared with a floor together, as a few vectors
FEWEST_CUES = 128  # in a product with whole patterns, or it waits on memory for them
FEWEST_SKETCHED_CUES = 32  # the same for sketches, which are short enough to stay in the cache
UNSCREENED_CUES = 8  # so few are measured against every pattern sooner than a screen is built
SCREEN_FROM_PATTERNS = 4096  # with fewer, an int8 screen does not repay its making
SCREEN_FROM_TERMS = 1 << 31  # multiplications; a first search with fewer is over before one is made
ROUND_FROM_COLUMNS = 64  # with fewer, a float32 product takes no longer than writing its result
SKETCH_COMPONENTS = 127  # with the remainder, two int8 vectors; in float32, half as many are used
SKETCH_DEVIATIONS = 4  # of a component, that fit a byte: clipping is then rare, and the steps are fine
SELECTIVE_WINDOW = 0.25  # of the patterns' variance; a wider window holds too many for a shortlist
CROWDED_SHARE = 1 / 64  # of all pairs; scoring more of them one by one costs more than a full product
UNCROWDED_PAIRS = 1 << 15  # so many take a millisecond or two, and are never too many
TREE_COLUMNS = 6  # up to which a k-d tree rules out most patterns
TREE_FROM_PAIRS = 1 << 22  # with fewer, a product is done before the tree is built
TREE_NEIGHBOURS = 1 << 17  # asked of the tree between two reports of progress
PACK_FROM_PATTERNS = 64  # with fewer, packing two-valued cues costs more than multiplying them
HAMMING_TILE = 256  # packed patterns, which at 784 bits each fill the first-level cache
HAMMING_CUES = 32  # compared with a tile while it is there
