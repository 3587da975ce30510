"""What an SVM is apart from its solver: its decision function, and how it is validated and calibrated."""
