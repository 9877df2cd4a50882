"""A language model with tools, a budget and a deadline. Nothing here knows of a plant."""
