"""Excel's own rules, which writing and editing share: addresses, formula text and cell values."""
