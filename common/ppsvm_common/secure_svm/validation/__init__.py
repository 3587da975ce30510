"""Cross-validation, tuning and calibration on secret shares."""
