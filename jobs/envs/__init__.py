"""What an env id stands for, its plain Python form, and actions for it."""
