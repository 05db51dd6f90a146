"""The `enhance` command as plain functions: finding bursts, naming results, merging and reporting."""
