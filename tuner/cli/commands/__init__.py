"""One module a command. Each defines `command`, which parses, calls and prints."""
