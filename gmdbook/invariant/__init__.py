"""`InvariantClassifier`: its views, its members, and the validation that weighs them."""
