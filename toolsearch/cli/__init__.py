"""The command line: a file for each command, which parses and prints."""
