"""What servers offer, under public names, with token counts. No I/O."""
