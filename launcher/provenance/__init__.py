"""What a result says of the code and the software that it ran."""
