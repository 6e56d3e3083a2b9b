"""What the terminal shows: the tree, the flat view, several runs at once, and two compared."""
