"""The members of `InvariantClassifier`, and the validation that chooses and weighs them."""
