"""Each benchmark runs embstore beside a baseline, checks that they agree, and gives the ratio."""
