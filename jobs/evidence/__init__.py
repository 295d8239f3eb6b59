"""What the kernel says of where and how a rank ran."""
