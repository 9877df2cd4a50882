"""`exotherm prove`: a plant's cause-and-effect matrix as tests, run against our logic or the user's PLC."""
