"""One module for each command. They import their work lazily, which keeps --help fast."""
