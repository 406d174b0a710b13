"""The lab: experiments on a harness, and what they do and do not show."""
