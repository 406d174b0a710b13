"""A list of features, of which only code can say that one passes."""
