"""The operator's web page, and the small server that joins it to the plant as whoever has logged in."""
