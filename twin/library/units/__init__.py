"""The process units. Each states its variables and differential equations, and knows no solver."""
