"""One file for each loss: its test statistic, its constants and its distance."""
