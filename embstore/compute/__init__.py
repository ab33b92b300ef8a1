"""The devices, the matrix kernels and the executors that the other packages share."""
