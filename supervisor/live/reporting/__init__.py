"""What a live supervisor tells people: its tags, its words and its records."""
