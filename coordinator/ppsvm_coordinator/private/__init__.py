"""The default mode's trainer. It sees the rows only through `Sums`, so nothing here bears on the privacy guarantee."""
