"""PPO over MPI ranks."""
