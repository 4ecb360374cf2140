"""What a client sees: access rules, the threshold, resident text and search answers. No I/O."""
