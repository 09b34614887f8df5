"""What every model is built on: ratings, the `Model` contract, saving, kernels and threads."""
