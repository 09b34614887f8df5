"""Matrix factorisations, and the solvers and time terms that they share."""
