"""What runs inside a rank: the timing loop, the methods, the envs and a user's program."""
