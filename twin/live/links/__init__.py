"""The twin's end of each link to another process: the interlock, the supervisor and the user's controller."""
