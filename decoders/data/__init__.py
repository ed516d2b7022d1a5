"""What is learned from: a store's labelled clips, aligned in time and batched."""
