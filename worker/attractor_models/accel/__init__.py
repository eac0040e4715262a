"""Speed beneath the mathematics: matrix products, quantisation, SIMD, threads and compiled loops."""
