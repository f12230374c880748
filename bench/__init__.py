"""Measures Berth side by side with runc, a bare engine and E2B's envd. Run by scripts/bench."""
