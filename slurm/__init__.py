"""What is specific to a cluster: an sbatch example and the throw-away test cluster."""
