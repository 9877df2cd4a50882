"""The plant's past in words: shift and incident reports from the journal, and the supervisor's audit log."""
