"""`exotherm shadow`: the supervisor beside a live plant that it can only read."""
