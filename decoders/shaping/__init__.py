"""Filter shaping: convolutions whose taps lie where the data is correlated."""
