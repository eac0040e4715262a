"""Every number that was tuned for speed, with the reason for its value. None changes more than rounding.

Those for the CPU were measured on two x86 cores with AVX-512, 32 kB of first-level and 1 MB
of second-level cache each.
"""

import torch

# Threads, caches and progress

VALUES_A_THREAD = 1 << 20  # at least, in one pass: handing work to a Python thread costs about 0.1 ms
PARALLEL_FROM_VALUES = 1 << 15  # in a compiled loop; on fewer, waking a thread costs more than it saves
PARALLEL_STEP_FROM = 1 << 22  # multiplications in a training step, which wakes the threads several times
CACHED_VALUES = 1 << 19  # in a block that several passes read, so that it stays near the core
# Multiplications between two reports of progress, at which a job can be cancelled. They take up to a second.
TERMS_A_REPORT = 1 << (37 if torch.cpu.get_capabilities().get("avx512_vnni") else 35)

# Matrix products

ONEDNN_FROM = 1 << 22  # multiplications; on fewer, the call to oneDNN costs more than it saves
LEVEL_SAMPLE = 1 << 13  # values in which even levels are looked for; two neighbouring levels are enough

# Search

SEARCH_SCORES = 1 << 22  # held by a thread at a time, which is 16 MB and stays in the last cache
SEARCH_TILE = 1 << 16  # patterns in one product, which bounds its memory however many are stored
SHORT_SCORES = 1 << 21  # in a product by `short_sums`, which are read again while still in the cache
SEARCH_GROUP = 256  # scores that are first compared with a floor together, without a branch
FEWEST_CUES = 128  # in a product with whole patterns, or it waits on memory for them
FEWEST_SKETCHED_CUES = 32  # the same for sketches, which are short enough to stay in the cache
UNSCREENED_CUES = 8  # so few are measured against every pattern sooner than a screen is built
SCREEN_FROM_PATTERNS = 4096  # with fewer, an int8 screen does not repay its making
SCREEN_FROM_TERMS = 1 << 31  # multiplications; a first search with fewer is over before one is made
ROUND_FROM_COLUMNS = 64  # with fewer, a float32 product takes no longer than writing its result
COPIED_BYTES = 1 << 28  # of patterns; of more, a search keeps no second copy in float32
SKETCH_COMPONENTS = 127  # with the remainder, two int8 vectors
FLOAT_SKETCH_COMPONENTS = 95  # without int8; with 63, kNN on MNIST takes a third longer
SKETCH_FROM_SHARE = 0.7  # of the variance; a sketch that holds less, as of embeddings, rules too little out
SKETCH_DEVIATIONS = 4  # of a component, that fit a byte: clipping is then rare, and the steps are fine
SELECTIVE_WINDOW = 0.25  # of the patterns' variance; a wider window holds too many for a shortlist
CROWDED_SHARE = 1 / 64  # of all pairs; scoring more of them one by one costs more than a full product
UNCROWDED_PAIRS = 1 << 15  # so many take a millisecond or two, and are never too many
INT8_ATTENTION_FROM = 1 << 19  # stored values; attention over MNIST is 1.3 times as fast in int8
TREE_COLUMNS = 6  # up to which a k-d tree rules out most patterns
TREE_FROM_PAIRS = 1 << 22  # with fewer, a product is done before the tree is built
TREE_NEIGHBOURS = 1 << 17  # asked of the tree between two reports of progress
PACK_FROM_PATTERNS = 64  # with fewer, packing two-valued cues costs more than multiplying them
HAMMING_TILE = 256  # packed patterns, which at 784 bits each fill the first-level cache
HAMMING_CUES = 32  # compared with a tile while it is there

# Support vector machines

SVM_FLOAT32_FROM = 3 << 22  # multiplications; fewer are done in float64 sooner than float32 passes its trial
SVM_FORMULA_TERMS = 75  # multiplications that take as long as a kernel's formula does on one float64 value
SVM_TRIAL_ROWS = 48  # whose kernel values show float32's rounding; a thousand pairs are a fair sample
SVM_ROW_MULTIPLE = 32  # products are padded to it, since oneDNN compiles a kernel for each new shape
SVM_TILE_ROWS = 512  # the most in a tile of kernel values, which is then wide enough for long vectors
SVM_VALUES_A_THREAD = 100_000  # kernel values; fewer are computed sooner than a thread takes them over
SVM_FUSED_VALUES_A_THREAD = 400_000  # the same for the fused kernel, which is four times as fast
SVM_LISTED_PAIR_BYTES = 5  # of float32, that are multiplied in the time of one entry in a list of `wide_sums`
SVM_FUSED_COLUMNS = 30  # up to which computing a kernel row again is as fast as reading it from memory
SVM_STRIP = 512  # targets of the fused kernel, whose products with four sources fit the first-level cache
# Computing half of a symmetric matrix and mirroring it trains two classes of CIFAR-10 1.6 times as fast.
SVM_MIRROR_FROM_BYTES = 320  # in a row; from here a value costs clearly more to compute than to copy
SVM_BAND = 256  # rows that are mirrored together, while they are in the cache
SVM_MIRRORED_COST = 0.7  # of a mirrored square against a computed one: a half, and the copying
SVM_EXPECT_FROM = 1 / 12  # of the rows; until so many are cached, guesses of the support vectors run high
SVM_GATHER_BYTES = 80  # of two rows, that are multiplied in the time that one cached value is passed over
SVM_FREE_CACHE_BYTES = 64 << 20  # beyond this, touching fresh memory costs more than unwanted rows save
SVM_WHOLE_ROWS = 1024  # a problem up to this size is one working set, whose block is 4 MB
SVM_FIRST_SET = 192  # rows of each class in the first working set, which only has to find the boundary
# Free variables that may stay in a working set, and rows that join it from each side.
SVM_OPENING_SET = 128, 384  # while most rows have yet to move, new ones gain the most
SVM_LATER_SET = 768, 256  # later, the free variables must settle together
SVM_RANDOM_SHARE = 0.6  # of the rows that join; the worst violators alone would crowd in one place
SVM_SHRINK_BELOW = 0.4  # the share of rows in doubt at which a cache of their own repays its filling
SVM_COPY_FROM_ROWS = 128  # in a block; on fewer, a step is no faster on a copy of the rows in doubt
SVM_FIRST_PATIENCE = 25_000  # steps on a working set, which is plenty unless it is ill-conditioned
SVM_STEPS_A_REPORT = 500_000  # of SMO between two reports of progress, which take about half a second
SVM_BATCHED_PATIENCE = 50  # steps a row, after which a batched pair is left to the solver with Newton steps
SVM_TASK_ROWS = 8192  # in the batched pairs of one task: enough to hide the call, few enough to share out
SVM_VOTING_TILE = 1024  # support vectors, whose kernel values for a few hundred rows stay in the cache
SVM_CONVERSION_TERMS = 12  # multiplications that take as long as converting a kernel value to float64 does
SVM_DECISIONS = 1 << 21  # held by a thread at a time, which is 16 MB

# On a GPU. These follow from arithmetic, and have not been measured on one.

DEVICE_VALUES = 1 << 26  # in a block, since each launch should fill the card
STEPS_A_LOOK = 4  # of a cheap update between two looks for cues that have finished, each of which is a wait
LOOK_AFTER_TERMS = 1 << 33  # multiplications in an update, beside which a wait costs nothing
FUSED_DRAW_BELOW = 1 << 28  # multiplications in a Gibbs step; on more, the launches no longer matter
SVM_DEVICE_SHARE = 1 / 3  # of the card's memory for kernel values; all of MNIST's fit from 44 GB
SVM_HOST_ROOM = 1 << 30  # bytes for them where that solver runs on a CPU
SVM_DEVICE_VARIABLES = 1 << 22  # in a batch of problems, which takes about 200 bytes for each
SVM_DEVICE_STEPS = 20_000  # of SMO in one launch, so that progress is reported and a display stays alive
SVM_STEPS_A_LOOK = 64  # of SMO in torch, between two looks for problems that have finished

# Principal components

PCA_FLOAT32_FROM = 1 << 22  # multiplications; on fewer, float64 costs about 0.1 ms more
PCA_BAND = 192  # columns; only bands on and above the diagonal are multiplied, and thinner ones run slower
PCA_LANCZOS_DEPTH = 6  # blocks in a round; more would cost more to orthogonalise than a restart does
PCA_SPARE_VECTORS = 16  # in a block, which widen the gap in the spectrum that convergence depends on
BLOCK_ROWS = 2048  # at a time, in a long pass of products: enough for full speed, in a few megabytes

# Networks and memories

BFLOAT16_FROM = 1 << 23  # multiplications in a layer; on fewer, converting costs more than it saves
FORWARD_ROWS = 1024  # through a network at a time, which bounds the memory that activations take
SPARSE_BELOW = 0.5  # the share of non-zero values up to which summing weight rows beats the dense product
SPARSE_FROM_WEIGHTS = 1 << 15  # with fewer, laying them out for sums costs more than it saves
SPARSE_WORDS = 2  # of 64 units, whose weight rows are 32 kB and stay in the first-level cache
SPARSE_STATES = 256  # whose running totals are held at once, in the second-level cache
GIBBS_CHAINS = 128  # that step together, so that a strip of weights is fetched once for all of them
FLOAT64_VALUES = 1 << 18  # in a block of a long float64 sum, which is 2 MB
RECALL_VALUES = 1 << 21  # in a batch of cues, whose few copies then stay in the last cache
CUES_A_THREAD = 32  # at least, in an asynchronous sweep, or handing them over costs more than it saves
STORKEY_PATTERNS = 64  # added at once: enough for a matrix product, and few enough for their recurrence
PERCEPTRON_TERMS_A_REPORT = 1 << 27  # fewer than TERMS_A_REPORT, since the rows come one at a time
