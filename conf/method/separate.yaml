name: separate
