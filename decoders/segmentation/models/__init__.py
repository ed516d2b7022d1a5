"""Networks that give class logits for every step."""
