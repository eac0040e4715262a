"""Every number that was tuned for speed, with the reason for its value. None changes more than rounding.

Those for the CPU were measured on two x86 cores with AVX-512, 32 kB of first-level and 1 MB
of second-level cache each.
"""

import torch

# Threads, caches and progress

# The fewest values in a thread's share of a pass. Handing work to a Python thread costs about 0.1 ms.
VALUES_A_THREAD = 1 << 20
# A compiled loop over fewer values runs on one thread, since waking another would cost more.
PARALLEL_FROM_VALUES = 1 << 15
# The same for the multiplications in a training step, which wakes the threads several times.
PARALLEL_STEP_FROM = 1 << 22
CACHED_VALUES = 1 << 19  # Values in a block that several passes read, so that it stays in the cache.
# Multiplications between two reports of progress, at which a job can be cancelled. They take up to a second.
TERMS_A_REPORT = 1 << (37 if torch.cpu.get_capabilities().get("avx512_vnni") else 35)

# Matrix products

ONEDNN_FROM = 1 << 22  # With fewer multiplications, the call to oneDNN costs more than it saves.
# Values sampled to find evenly spaced levels. Two neighbouring levels are enough to give the spacing.
LEVEL_SAMPLE = 1 << 13

# Search

# Scores that a thread holds at a time. They take 16 MB, and stay in the last-level cache.
SEARCH_SCORES = 1 << 22
SEARCH_TILE = 1 << 16  # Patterns in one product, which bounds its memory however many are stored.
SHORT_SCORES = 1 << 21  # Scores in one product by `short_sums`, so that they are still cached when read.
SEARCH_GROUP = 256  # Scores that are compared with a floor together, without a branch.
FEWEST_CUES = 128  # A product with fewer cues is limited by the time to read the patterns from memory.
FEWEST_SKETCHED_CUES = 32  # The same for sketches, which are short enough to stay in the cache.
DIRECT_TERMS = 1 << 24  # Differences in a search. Up to this, one compiled loop beats setting up a product.
DIRECT_VALUES = 1 << 18  # Stored values that such a loop reads for each cue, from the second-level cache.
UNSCREENED_CUES = 8  # Comparing this few cues with every pattern is faster than building a screen.
SCREEN_FROM_PATTERNS = 4096  # With fewer patterns, an int8 screen saves less than it costs to build.
SCREEN_FROM_TERMS = 1 << 31  # A first search with fewer multiplications is faster than building a screen.
# With fewer columns, int8 gains nothing: writing the result takes as long as the float32 product.
ROUND_FROM_COLUMNS = 64
COPIED_BYTES = 1 << 28  # If the patterns take more bytes, a search keeps no second float32 copy of them.
SKETCH_COMPONENTS = 127  # With one more value for the residual's norm, these fill two int8 vectors.
FLOAT_SKETCH_COMPONENTS = 95  # The same without int8. With 63, kNN on MNIST takes a third longer.
# A sketch with a smaller share of the variance, as is usual for embeddings, rules out too few patterns.
SKETCH_FROM_SHARE = 0.7
# Standard deviations of a component that fit a byte. Clipping is then rare, and the steps are still fine.
SKETCH_DEVIATIONS = 4
# A window wider than this share of the patterns' variance holds too many of them for a shortlist.
SELECTIVE_WINDOW = 0.25
CROWDED_SHARE = 1 / 64  # Scoring a larger share of all pairs one by one costs more than a full product.
UNCROWDED_PAIRS = 1 << 15  # This many pairs take only a millisecond or two, so they are always allowed.
# Stored values from which attention uses int8. On MNIST that is 1.3 times as fast.
INT8_ATTENTION_FROM = 1 << 19
TREE_COLUMNS = 6  # With up to this many columns, a k-d tree rules out most patterns.
TREE_FROM_PAIRS = 1 << 22  # With fewer pairs, a product is faster than building the tree.
TREE_NEIGHBOURS = 1 << 17  # Neighbours that the tree finds between two reports of progress.
PACK_FROM_PATTERNS = 64  # With fewer patterns, packing two-valued cues into bits costs more than it saves.
HAMMING_TILE = 256  # Packed patterns in a tile. At 784 bits each, they fill the first-level cache.
HAMMING_CUES = 32  # Cues that are compared with a tile while it is in that cache.

# Support vector machines

# With fewer multiplications in the kernel matrix, using float64 is faster than testing float32.
SVM_FLOAT32_FROM = 3 << 22
SVM_FORMULA_TERMS = 75  # A kernel's formula on one float64 value takes as long as this many multiplications.
SVM_TRIAL_ROWS = 48  # Rows on which float32's error is measured. Their thousand pairs are a fair sample.
# Products are padded to a multiple of this, since oneDNN compiles a kernel for each new shape.
SVM_ROW_MULTIPLE = 32
SVM_TILE_ROWS = 512  # The most rows in a tile of kernel values, which leaves it wide enough to vectorise.
SVM_VALUES_A_THREAD = 100_000  # Fewer kernel values are not worth handing to another thread.
SVM_FUSED_VALUES_A_THREAD = 400_000  # The same for the fused kernel, which is four times as fast.
# One list entry in `wide_sums` takes as long to multiply as this many bytes of float32.
SVM_LISTED_PAIR_BYTES = 5
SVM_FUSED_COLUMNS = 30  # With up to this many columns, recomputing a kernel row is as fast as reading it.
# Targets in a strip of the fused kernel. Their products with four sources fit the first-level cache.
SVM_STRIP = 512
# Computing half of a symmetric matrix and mirroring it trains two classes of CIFAR-10 1.6 times as fast.
SVM_MIRROR_FROM_BYTES = 320  # With more bytes in a row, a value costs clearly more to compute than to copy.
SVM_BAND = 256  # Rows that are mirrored together, while they are in the cache.
SVM_MIRRORED_COST = 0.7  # The relative cost of filling a square by symmetry: a half, plus the copying.
# Until this share of the rows is cached, estimates of the number of support vectors run high.
SVM_EXPECT_FROM = 1 / 12
# Gathering from a cached row costs as much for each value in it as a product of rows of this many bytes.
SVM_GATHER_BYTES = 80
# Beyond this size, touching fresh memory costs more than caching rarely used rows saves.
SVM_FREE_CACHE_BYTES = 64 << 20
SVM_WHOLE_ROWS = 1024  # A problem with up to this many rows is one working set, whose block is 4 MB.
SVM_FIRST_SET = 192  # Rows of each class in the first working set, which only has to find the boundary.
# Free variables that may stay in a working set, and rows that join it from each side.
SVM_OPENING_SET = 128, 384  # While most rows have yet to move, new ones gain the most.
SVM_LATER_SET = 768, 256  # Later, the free variables must converge together.
# The share of joining rows that are random. The worst violators lie too close together.
SVM_RANDOM_SHARE = 0.6
SVM_SHRINK_BELOW = 0.4  # If a smaller share of the rows is in doubt, shrinking repays filling a new cache.
SVM_COPY_FROM_ROWS = 128  # In a smaller block, SMO steps are no faster on a copy of the rows in doubt.
SVM_FIRST_PATIENCE = 25_000  # Steps allowed on a working set, which is plenty unless it is ill-conditioned.
SVM_STEPS_A_REPORT = 500_000  # SMO steps between two reports of progress. They take about half a second.
# SMO steps for each row, after which a batched pair is left to the solver with Newton steps.
SVM_BATCHED_PATIENCE = 50
# Rows in one task of batched pairs: enough to hide the call's overhead, yet leaving tasks for all threads.
SVM_TASK_ROWS = 8192
# Support vectors in a tile, whose kernel values for a few hundred queries stay in the cache.
SVM_VOTING_TILE = 1024
SVM_CONVERSION_TERMS = 12  # Converting a kernel value to float64 takes as long as this many multiplications.
SVM_DECISIONS = 1 << 21  # Decision values that a thread holds at a time. They take 16 MB.

# On a GPU. These follow from arithmetic, and have not been measured on one.

DEVICE_VALUES = 1 << 26  # Values in a block, so that each kernel launch fills the card.
STEPS_A_LOOK = 4  # Cheap updates between two checks for finished cues. Each check waits for the device.
LOOK_AFTER_TERMS = 1 << 33  # Beside an update with this many multiplications, that wait is negligible.
FUSED_DRAW_BELOW = 1 << 28  # In a Gibbs step with more multiplications, launch overhead no longer matters.
SVM_DEVICE_SHARE = 1 / 3  # The share of the card's memory for kernel values. All of MNIST's fit on 44 GB.
SVM_HOST_ROOM = 1 << 30  # The bytes for kernel values when the GPU's solver runs on a CPU.
SVM_DEVICE_VARIABLES = 1 << 22  # Variables in a batch of problems. Each takes about 200 bytes.
# SMO steps in one launch, so that progress is reported and a display stays responsive.
SVM_DEVICE_STEPS = 20_000
SVM_STEPS_A_LOOK = 64  # SMO steps in plain torch between two checks for finished problems.

# Principal components

PCA_FLOAT32_FROM = 1 << 24  # With fewer multiplications, one symmetric product in float64 is the fastest.
# Columns in a band of the covariance. Only its upper triangle is computed, but thinner bands run slower.
PCA_BAND = 192
PCA_LANCZOS_DEPTH = 6  # Blocks between restarts. More would cost more to orthogonalise than a restart does.
PCA_SPARE_VECTORS = 16  # Extra vectors in a block. They widen the spectral gap that convergence depends on.
BLOCK_ROWS = 2048  # Rows at a time in a long pass of products: enough for full speed, in a few megabytes.

# Networks and memories

BFLOAT16_FROM = 1 << 23  # In a layer with fewer multiplications, converting costs more than it saves.
FORWARD_ROWS = 1024  # Rows in one forward pass, which bounds the memory for activations.
SPARSE_BELOW = 0.5  # Below this share of non-zero values, summing weight rows beats the dense product.
SPARSE_FROM_WEIGHTS = 1 << 15  # With fewer weights, laying them out for those sums costs more than it saves.
# Words of 64 units in one pass. Their weights take 32 kB, and stay in the first-level cache.
SPARSE_WORDS = 2
SPARSE_STATES = 256  # States whose running totals are held at once, in the second-level cache.
GIBBS_CHAINS = 128  # Chains that step together, so that a strip of weights is fetched once for all of them.
FLOAT64_VALUES = 1 << 18  # Values in a block of a long float64 sum. They take 2 MB.
RECALL_VALUES = 1 << 21  # Values in a batch of cues, so that its few copies stay in the last-level cache.
CUES_A_THREAD = 32  # In an asynchronous sweep, fewer cues are not worth handing to another thread.
# Patterns added at once: enough for a matrix product, and few enough to keep their recurrence cheap.
STORKEY_PATTERNS = 64
PERCEPTRON_TERMS_A_REPORT = 1 << 27  # This is below TERMS_A_REPORT, since the rows come one at a time.
