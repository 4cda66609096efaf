"""What is learned: how an example is made, and its loss."""
