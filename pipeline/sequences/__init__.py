"""Stage one for tracking: MOTChallenge sequences, their boxes, and the features of their crops."""
