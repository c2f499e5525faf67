"""Training and evaluation of the beat tracker."""
