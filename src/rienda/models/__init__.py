"""One transport, one adapter per wire, provider quirks as data, and prices."""
