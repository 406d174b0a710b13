"""What `lsp` and `debug` share: a program in the sandbox that is spoken to in frames, and the files that it names."""
