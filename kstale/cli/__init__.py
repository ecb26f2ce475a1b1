"""One module per command. They import the work lazily, which keeps --help fast."""
